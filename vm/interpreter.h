// Executes bytecode.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "vm/object.h"
#include "vm/operator_call.h"
#include "vm/program.h"
#include "vm/run_context.h"

namespace lithe::vm {

// Limits on the call stack. Frames are on the heap, so they are independent of the thread's stack
// size.
inline constexpr std::size_t kMaxCallDepth = 1'000'000;
inline constexpr std::size_t kMaxFrameBytes = std::size_t{256} << 20U;

// A caller-provided output buffer, which one Alloc instruction may use instead of the heap.
struct OutputPlacement {
  const std::uint32_t* allocation;
  std::span<std::byte> memory;
};

class Interpreter {
 public:
  Interpreter(ObjectAllocator& objects, RunContext& run_context);

  // Pushes the frame of `function`, and returns its parameter registers for the caller to fill.
  // `program` must remain valid until `clear`.
  std::span<Object*> enter_function(const Program& program, std::uint32_t function);
  // Runs the call that `enter_function` started. The results are valid until `clear`.
  std::span<Object* const> run(std::span<OutputPlacement> placements);
  // Releases all frames and objects, after success or failure.
  void clear();

 private:
  using Word = std::uint32_t;
  using List = std::span<const Word>;
  struct Frame;
  class Operands;

  void execute();

  Frame* push_frame(const Function& function);
  void pop_frame();
  [[nodiscard]] Object* get_object(Word operand) const;
  template <class T>
  [[nodiscard]] T& get_object_of_kind(Word operand, Object::Kind kind) const;
  [[nodiscard]] Tensor& get_tensor(Word operand) const;
  [[nodiscard]] Tuple& get_tuple(Word operand) const;
  [[nodiscard]] bool replaces_sole_reference(Word result, Word operand) const;
  void set_register(Word result, Object* value);
  Shape gather_integers(List operands);
  void stage(List operands);
  void unstage(List results);
  const Function& stage_call(Operands& operands);
  void receive_arguments();

  void execute_check(Operands& operands);
  void execute_shape_of(Operands& operands);
  void execute_from_ints(Operands& operands);
  void execute_alloc(Operands& operands);
  void execute_kernel(Operands& operands);
  void execute_operator(Operands& operands);
  void execute_tuple(Object::Kind kind, Operands& operands);
  void execute_field(Operands& operands);
  void execute_splice(Operands& operands);
  void execute_append(Operands& operands);

  const Program* program_ = nullptr;
  ObjectAllocator& objects_;
  RunContext& run_context_;
  OperatorCaller operator_caller_;
  std::span<OutputPlacement> placements_;

  Frame* frame_ = nullptr;
  std::int64_t* integers_ = nullptr;  // the registers of `frame_`
  Object** registers_ = nullptr;
  std::size_t depth_ = 0;
  std::size_t frame_bytes_ = 0;

  // References in transit between registers, kept here so that `clear` releases them after an
  // error.
  std::vector<Object*> staged_;
  // Buffers for one instruction's list operands.
  std::vector<std::int64_t> integer_list_;
  std::vector<void*> buffer_list_;
  std::vector<Object*> object_list_;
};

}  // namespace lithe::vm
