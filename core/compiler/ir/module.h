// Programs: functions made of blocks of statements, each of which defines values.
//
// A value is defined once, and is visible to later statements of its block and of blocks nested in
// them. Constants and the initializer's results are visible everywhere.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/executable.h"
#include "core/compiler/ir/scalar.h"

namespace lithe::ir {

using Shape = std::vector<Sym>;
using Indices = std::vector<Sym>;
using Index = const Indices&;

struct Type {
  ValueType::Kind kind = ValueType::Kind::kTensor;
  DType dtype = DType::kF32;
  // In a value's own type every extent is present. Within a tuple, a sequence or a signature an
  // absent extent is any extent.
  std::vector<std::optional<Sym>> extents;
  // For a closure, its parameters and then a tuple of its results. A sequence or an optional that
  // is known to be empty has none, and only a `dtype`.
  std::vector<Type> children;
  std::uint32_t data_type = 0;  // an index into Module::data_types
  // The elements of a sequence or an optional differ in rank, and so cannot be read.
  bool any_rank = false;

  bool operator==(const Type&) const = default;
};

struct Statement;

struct ValueNode {
  Type type;
  Shape shape;                     // a tensor's extents
  Statement* statement = nullptr;  // none for a parameter
  std::uint32_t id = 0;
  std::string name;
  std::vector<std::string> dimension_names;  // hints, for messages and signatures
  // For a small integer tensor, the elements that depend only on constants and shapes.
  std::vector<std::optional<Sym>> known_elements;
};

class Value {
 public:
  Value() = default;
  explicit Value(ValueNode* node) : node_(node) {}

  ValueNode* operator->() const { return node_; }
  [[nodiscard]] ValueNode* node() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] const Type& type() const { return node_->type; }
  [[nodiscard]] bool is_tensor() const { return type().kind == ValueType::Kind::kTensor; }
  // The operation that defines this value, if it is an `Op`.
  template <class Op>
  [[nodiscard]] Op* defined_by() const;

  [[nodiscard]] DType dtype() const { return type().dtype; }
  [[nodiscard]] const Shape& shape() const { return node_->shape; }
  [[nodiscard]] std::size_t rank() const { return shape().size(); }
  // One element. The index must be in bounds wherever the expression is evaluated.
  Scalar operator[](Index index) const;

  [[nodiscard]] std::size_t hash() const { return node_->id; }
  bool operator==(const Value&) const = default;

 private:
  ValueNode* node_ = nullptr;
};

using Tensor = Value;

struct Block {
  std::vector<Value> parameters;
  std::vector<Statement*> statements;
  std::vector<Value> results;
};

// Belongs to no block.
struct Constant {
  HostTensor tensor;
};

// A small integer or bool tensor, computed from shapes without a kernel.
struct Integers {
  std::vector<Sym> elements;
};

enum class Layout : std::uint8_t {
  kAny,    // passes may permute the axes, or fuse the Map away
  kFixed,  // stored in this axis order, which its consumer requires
};

// result[indices] = body. If the body contains a kContract or a kAttention, the expression around
// that node is its fused epilogue.
struct Map {
  Indices indices;  // a loop index for each axis, or 0 where the extent is 1
  Scalar body;
  Layout layout = Layout::kAny;
  // The number of leading indices that are unrolled, so that their elements share subexpressions.
  std::size_t unrolled_count = 0;
  // The index to which each element is stored, if it is not `indices`. No index occurs twice, and
  // an element whose index is past the end is dropped.
  Indices store_indices;

  [[nodiscard]] Index get_store_indices() const {
    return store_indices.empty() ? indices : store_indices;
  }
};

// The inclusive scan of a Map's elements along an axis.
struct Prefix {
  Map terms;
  std::size_t axis = 0;
  ScalarOp combiner = ScalarOp::kAdd;
};

// A Map, after which each update, in order, replaces or combines with the element at
// `target_indices`. In the kernel of an in-place call, `base` loads the result itself.
struct Scatter {
  Map base;
  Map updates;
  Indices target_indices;
  std::optional<ScalarOp> combiner;
};

// The same memory under another shape.
struct Reshape {
  Tensor source;
};

// Fails the run unless the condition is true.
struct Check {
  Sym condition;
  std::string message;  // as Executable::messages
  std::vector<Sym> arguments;
};

// A call of a plugin's operator. An omitted input is a null Value.
struct Extern {
  OperatorSite site;
  std::vector<Value> inputs;
};

// An outlined Map, Prefix or Scatter. The kernel's buffers are the results, then the inputs.
struct KernelCall {
  std::uint32_t kernel = 0;  // an index into Module::kernels
  std::vector<Tensor> inputs;
  std::vector<Sym> integers;
  std::vector<std::string> error_messages;  // for the error codes from 1
  // The result starts with the contents of the first input, whose memory it takes if nothing else
  // refers to that. The kernel does not read that input.
  bool is_in_place = false;
};

// Control flow and the VM's other values. Passes treat all kinds alike: they keep the operands in
// memory, in their declared layout, and descend into the blocks.
// One without results contains checks, and is never removed. See control.h.
struct Control {
  enum class Kind : std::uint8_t {
    kIf,       // the first block if integers[0] is true, else the second
    kMatch,    // the block for the operand's constructor, with its fields as parameters
    kFor,      // integers[0] iterations of a block from (counter, state...) to the next state
    kWhile,    // the same, for as long as the first value of the state is true
    kCall,     // of the first operand, on the others
    kClosure,  // of the function `index`, whose first parameters are the operands
    kTuple,    // of the operands, with the tag `index`
    kField,    // the operand's field number integers[0]
    kLength,   // the operand's number of fields
    kSplice,   // the first operand, with integers[1] fields from integers[0] replaced by the others
    kAppend,   // the rows of the first operand, then those of the second
    // A block of Maps, each read only by the next, that run one row tile at a time. A tile covers
    // integers[1] indices of axis integers[0] - 1, and one index of each axis before it.
    kParallelTiles,    // each thread runs whole tiles, with the intermediates in its scratch memory
    kSequentialTiles,  // all threads run each Map of a tile, with the intermediates in the arena
  };

  Kind kind = Kind::kIf;
  std::vector<Value> operands;
  std::vector<Sym> integers;
  std::vector<Block> blocks;
  std::uint32_t index = 0;
};

using Operation = std::variant<Constant, Integers, Map, Prefix, Scatter, Reshape, Check, Extern,
                               KernelCall, Control>;

struct Statement {
  Operation operation;
  std::vector<Value> results;
  std::vector<std::string> origins;  // the source nodes, as messages name them
};

struct Function {
  std::string name;
  Block body;
  bool is_entry = false;
  std::vector<std::string> result_names;
  std::vector<Type> result_types;  // as declared to callers; empty if the body defines them
};

// buffer[address] = value, if `condition` is true.
struct Store {
  Tensor buffer;
  Sym address;  // in generated code, equal or consecutive across the lanes
  Scalar value;
  Sym condition = 1;
};

// A store for every value of the indices, in any order.
struct Stage {
  Indices indices;
  std::size_t unrolled_count = 0;
  Store store;
};

// The stages run in order for each row tile. If the intermediate buffers are the kernel's, the
// tiles run one after another. Otherwise those are per-thread scratch memory, and tiles run in
// parallel.
struct StageList {
  std::vector<Stage> stages;
  Shape tile_counts;     // empty for a single stage
  Indices tile_indices;  // kArgument atoms, which range over `tile_counts`
};

// Refers to nothing outside itself. Its buffers have rank 1.
struct Kernel {
  std::variant<StageList, Prefix, Scatter> body;
  std::vector<Tensor> buffers;  // the results, then the inputs
  std::vector<Sym> integers;    // kArgument atoms
};

struct Module {
  std::vector<Function> functions;
  std::vector<DataType> data_types;
  Block initializer;  // runs once, at load
  std::vector<Kernel> kernels;
  std::map<std::string, std::string> metadata;
  std::string last_pass;  // compilation continues after it; empty before the first pass
};

template <class Op>
Op* Value::defined_by() const {
  return node_->statement == nullptr ? nullptr : std::get_if<Op>(&node_->statement->operation);
}

// Whether the operation is outlined into a kernel.
inline bool is_kernel(const Operation& operation) {
  return std::holds_alternative<Map>(operation) || std::holds_alternative<Prefix>(operation) ||
         std::holds_alternative<Scatter>(operation);
}

inline bool is_tiled_block(const Operation& operation) {
  const auto* control = std::get_if<Control>(&operation);
  return control != nullptr && (control->kind == Control::Kind::kParallelTiles ||
                                control->kind == Control::Kind::kSequentialTiles);
}

// Visits every block of the module, inner ones first.
void for_each_block(Module& module, const std::function<void(Block&)>& visit);

// The values whose contents a statement reads, in order of first use, excluding its nested blocks
// and the sources of its kDimension and kElement atoms.
std::vector<Value> get_operands(const Statement& statement);
// The kDimension and kElement atoms in a statement's operation and its results' shapes, excluding
// its nested blocks.
std::vector<const Atom*> get_symbols(const Statement& statement);

}  // namespace lithe::ir
