// Hand-assembled programs, for testing and benchmarking the VM without the compiler.
#pragma once

#include <lithe/lithe.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytecode.h"
#include "core/base/cpu.h"
#include "core/base/executable.h"
#include "core/base/file.h"
#include "serializer/writer.h"

namespace lithe::assembly {

using enum Opcode;
using enum DType;
using Word = std::uint32_t;
using Ints = std::vector<std::int64_t>;

// Registers. The integer ones below i0 hold a function's constants.
inline constexpr Word o0 = 0, o1 = 1, o2 = 2, o3 = 3, o4 = 4;  // NOLINT(*-identifier-naming)
inline constexpr Word i0 = 12, i1 = 13, i2 = 14, i3 = 15;      // NOLINT(*-identifier-naming)

// The kernels of kernels.c.
enum TestKernel : Word { kAddBias, kCountUp, kReturnError, kSpin, kTestKernelCount };

// An extent of -1 is dynamic.
inline ValueType make_tensor_type(DType dtype, const Ints& shape) {
  ValueType type{.dtype = dtype};
  for (const std::int64_t extent : shape) {
    type.shape.push_back({.extent = extent < 0 ? std::nullopt : std::optional(extent)});
  }
  return type;
}

inline ValueType make_integer_type() { return make_tensor_type(kI64, {}); }
inline ValueType make_vector_type() { return make_tensor_type(kI64, {-1}); }

inline HostTensor make_host_vector(const Ints& elements) {
  return {kI64, {std::ssize(elements)}, copy_bytes(std::as_bytes(std::span(elements)))};
}

class Code : public CodeWriter {
 public:
  // Returns the register that contains the constant `value`.
  Word operator[](std::int64_t value) {
    if (!std::ranges::contains(integers_, value)) integers_.push_back(value);
    return std::ranges::find(integers_, value) - integers_.begin();
  }

  // Runs `body` with `counter` going from 0 to below the register `count`. Overwrites i3.
  template <class Body>
  void emit_loop(Word counter, Word count, Body body) {
    const Label top = make_label();
    const Label done = make_label();
    emit(kAdd, {counter, (*this)[0], (*this)[0]});
    bind(top);
    emit(kLess, {i3, counter, count});
    emit(kJumpIfNot, {i3, done});
    body();
    emit(kAdd, {counter, counter, (*this)[1]});
    emit(kJump, {top});
    bind(done);
  }

  [[nodiscard]] Function make_function(std::string name, Word parameters) const {
    return {std::move(name), parameters, o4 + 1, i3 + 1, integers_, finish()};
  }

 private:
  Ints integers_;
};

// An entry over function 0, with inputs x0, x1... and outputs y0, y1...
inline Executable make_program(const Code& code, const std::vector<ValueType>& inputs,
                               const std::vector<ValueType>& outputs) {
  Entry entry{.name = "main"};
  for (const ValueType& type : inputs)
    entry.inputs.push_back({"x" + std::to_string(entry.inputs.size()), type});
  for (const ValueType& type : outputs)
    entry.outputs.push_back({"y" + std::to_string(entry.outputs.size()), type});
  return {.entries = {entry}, .functions = {code.make_function("main", inputs.size())}};
}

// Adds the kernels of kernels.c, with call site indices equal to the kernel indices. `digit` is the
// bias.
inline Executable add_test_kernels(Executable executable, int digit = 1) {
  const Bytes file = map_file(LITHE_TEST_KERNELS);
  std::string image(reinterpret_cast<const char*>(file.view.data()), file.view.size());
  const std::string identity = "kernels with bias " + std::to_string(digit);
  image.replace(image.find("kernels with bias 0"), identity.size(), identity);
  executable.kernel_libraries = {{std::string(*std::ranges::find_if(kTargetNames, host_supports)),
                                  identity, copy_bytes(std::as_bytes(std::span(image)))}};
  executable.kernel_count = kTestKernelCount;
  executable.kernel_sites = {{kAddBias, "Add 'bias'"},
                             {kCountUp, "Range 'up'"},
                             {kReturnError, "Gather 'g'", {"Gather 'g': an index is out of range"}},
                             {kSpin, "Spin 's'"}};
  return executable;
}

// y0 = x0 + the kernels' bias.
inline Executable make_add_bias_program(int digit = 1) {
  Code code;
  code.emit(kShapeOf, {o0, Words{i0}});
  code.emit(kAlloc, {o1, kI64, Words{i0}});
  code.emit(kKernel, {kAddBias + 0U, Words{o1, o0}, Words{code[0], code[0]}, Words{i0}});
  code.emit(kReturn, {Words{o1}});
  return add_test_kernels(make_program(code, {make_vector_type()}, {make_vector_type()}), digit);
}

inline Model load_model(const Executable& executable, ModelOptions options = {}) {
  options.trust = {"any"};
  return Model(serialize_artifact(executable, {}).view, options);
}

// These borrow their argument, which a temporary outlives only within one expression.
inline Handle wrap(const std::int64_t& value) { return Handle::wrap(LITHE_INT64, {}, &value); }
inline Handle wrap(const Ints& elements) {
  return Handle::wrap(LITHE_INT64, Ints{std::ssize(elements)}, elements.data());
}

inline Ints to_ints(const Handle& value) {
  const std::span elements = value.elements<std::int64_t>();
  return {elements.begin(), elements.end()};
}

inline std::vector<Handle> run_model(const Model& model, const std::vector<Handle>& inputs,
                                     const LitheRunOptions& options = {}) {
  return model.run(inputs, options);
}

// Returns the message that `action` throws, or an empty string.
template <class Action>
std::string get_error_message(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace lithe::assembly
