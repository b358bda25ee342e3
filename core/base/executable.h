// A compiled program in memory: the compiler's output, which the serializer stores and the VM runs.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/tensor.h"

namespace lithe {

struct Dimension {
  std::optional<std::int64_t> extent;  // enforced at run time when present
  std::string name;                    // informational: a name or an expression, possibly empty
};

// The type of an entry function's input or output. In the VM every value other than a tensor or a
// closure is a tuple: a sequence has any number of fields, an optional has zero or one, and only a
// data type has a nonzero tag, which is the index of its constructor.
struct ValueType {
  enum class Kind : std::uint8_t { kTensor, kTuple, kSequence, kOptional, kData, kClosure };

  Kind kind = Kind::kTensor;
  DType dtype = DType::kF32;        // kTensor
  std::vector<Dimension> shape;     // kTensor
  std::vector<ValueType> children;  // a tuple's fields; a sequence's or optional's element
  std::uint32_t data_type = 0;      // kData: an index into Executable::data_types
  bool any_rank = false;            // a tensor in a sequence or optional: `shape` is unused
};

struct Constructor {
  std::string name;
  std::vector<ValueType> fields;
};

struct DataType {
  std::string name;
  std::vector<Constructor> constructors;
};

struct Port {
  std::string name;
  ValueType type;
};

// An exported function. The first entry is the default. Its code relies on the VM having checked
// the arguments against `inputs`, and may return an argument or a constant without a copy.
struct Entry {
  std::string name;
  std::uint32_t function = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Function {
  std::string name;
  std::uint32_t parameter_count = 0;  // passed in the first object registers
  std::uint32_t object_registers = 0;
  std::uint32_t integer_registers = 0;
  std::vector<std::int64_t> integers;  // the read-only values of the first integer registers
  std::vector<std::uint32_t> code;     // see schema/opcodes.h
};

struct KernelSite {
  std::uint32_t kernel = 0;
  std::string nodes;                // the source nodes that the kernel computes
  std::vector<std::string> faults;  // the message for error code N is faults[N - 1]
};

using Attribute =
    std::variant<std::int64_t, float, std::string, HostTensor, std::vector<std::int64_t>,
                 std::vector<float>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct OperatorSite {
  std::string domain;
  std::string name;
  std::int64_t version = 1;
  std::string node;
  Attributes attributes;
  // The output types that the shape function inferred at compile time. The VM checks the actual
  // outputs against them, since the consumers' kernels were generated for these types.
  std::vector<ValueType> outputs;
};

// The generated kernels for one target, as a plugin. Every library has the same kernels in the same
// order.
struct KernelLibrary {
  std::string target;    // a name from core/base/cpu.h
  std::string identity;  // the expected LithePlugin::name
  Bytes image;           // the shared object; empty when it is external
  // Present when the library is a separate file, which is searched for on the plugin path.
  std::optional<std::array<std::uint8_t, 32>> external_sha256;
};

// An operator plugin stored in the artifact. It takes precedence over the plugin path.
struct EmbeddedPlugin {
  std::string name;  // informational
  Bytes image;       // the shared object
};

struct Executable {
  std::vector<Entry> entries;
  std::vector<Function> functions;
  std::vector<DataType> data_types;
  std::vector<HostTensor> constants;
  // A function without parameters that the VM runs once, at load. Its `derived_constants` results
  // are appended to the constant pool: they are load-time constants, too large to store.
  std::optional<std::uint32_t> initializer;
  std::uint32_t derived_constants = 0;
  std::vector<std::string> messages;  // `{}` is an integer placeholder; `{{` and `}}` are braces
  std::vector<KernelSite> kernel_sites;
  std::vector<OperatorSite> operator_sites;
  std::uint32_t kernel_count = 0;
  std::vector<KernelLibrary> kernel_libraries;  // empty when there are no kernels
  std::vector<EmbeddedPlugin> plugins;
  std::map<std::string, std::string> metadata;
};

}  // namespace lithe
