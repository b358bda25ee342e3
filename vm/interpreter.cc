#include "vm/interpreter.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "schema/opcodes.h"
#include "vm/integers.h"
#include "vm/limit_error.h"
#include "vm/message.h"
#include "vm/type_text.h"

namespace lithe::vm {
namespace {

// The estimated cost of instructions, which is charged to the poll budget. Kernels and operators
// may also do work outside of jobs, which nothing else accounts for.
constexpr std::int64_t kBranchNs = 20;
constexpr std::int64_t kKernelNs = RunContext::kPollNs / 8;
constexpr std::int64_t kOperatorNs = RunContext::kPollNs;

constexpr std::array kKindNames{"a tensor", "a tuple", "a closure"};

}  // namespace

// Followed by its integer registers, then its object registers.
struct Interpreter::Frame {
  Frame* caller;
  const Function* function;
  const Word* resume;  // during a call, its list of results

  static std::size_t compute_size_bytes(const Function& function) {
    return sizeof(Frame) +
           (std::size_t{function.integer_registers} + function.object_registers) * 8;
  }
  std::int64_t* integers() { return reinterpret_cast<std::int64_t*>(this + 1); }
  Object** objects() {
    return reinterpret_cast<Object**>(integers() + function->integer_registers);
  }
};

// Reads an instruction's words, which the verifier has checked.
class Interpreter::Operands {
 public:
  explicit Operands(const Word* next) : next_(next) {}

  [[nodiscard]] const Word* next() const { return next_; }
  Word read_word() { return *next_++; }
  DType read_dtype() { return static_cast<DType>(read_word()); }
  List read_list() {
    const List words(next_ + 1, *next_);
    next_ += words.size() + 1;
    return words;
  }

 private:
  const Word* next_;
};

Interpreter::Interpreter(ObjectAllocator& objects, RunContext& run_context)
    : objects_(objects), run_context_(run_context), operator_caller_(objects, run_context) {}

inline Interpreter::Frame* Interpreter::push_frame(const Function& function) {
  const std::size_t size_bytes = Frame::compute_size_bytes(function);
  if (depth_ == kMaxCallDepth || frame_bytes_ + size_bytes > kMaxFrameBytes) {
    fail("function '{}': call depth {} exceeds the limit of {} calls or {} MB of frames",
         function.name, depth_ + 1, kMaxCallDepth, kMaxFrameBytes >> 20U);
  }
  frame_ = new (objects_.heap().allocate(size_bytes)) Frame{frame_, &function, nullptr};
  ++depth_;
  frame_bytes_ += size_bytes;
  integers_ = frame_->integers();
  registers_ = frame_->objects();
  std::int64_t* uninitialized = std::ranges::copy(function.integers, integers_).out;
  std::memset(uninitialized, 0,
              size_bytes - sizeof(Frame) - function.integers.size() * sizeof *uninitialized);
  return frame_;
}

inline void Interpreter::pop_frame() {
  const Function& function = *frame_->function;
  for (Object* object : std::span(registers_, function.object_registers)) objects_.release(object);
  --depth_;
  frame_bytes_ -= Frame::compute_size_bytes(function);
  objects_.heap().free(std::exchange(frame_, frame_->caller), Frame::compute_size_bytes(function));
  if (frame_ == nullptr) return;
  integers_ = frame_->integers();
  registers_ = frame_->objects();
}

inline Object* Interpreter::get_object(Word operand) const {
  Object* actual = (operand & kConstantBit) != 0 ? program_->constants[operand & ~kConstantBit]
                                                 : registers_[operand];
  if (actual == nullptr) [[unlikely]] {
    fail("function '{}': an object register or constant is empty", frame_->function->name);
  }
  return actual;
}

template <class T>
inline T& Interpreter::get_object_of_kind(Word operand, Object::Kind kind) const {
  Object* actual = get_object(operand);
  if (actual->kind != kind) [[unlikely]] {
    fail("function '{}': the operand is {}, expected {}", frame_->function->name,
         kKindNames[static_cast<int>(actual->kind)], kKindNames[static_cast<int>(kind)]);
  }
  return static_cast<T&>(*actual);
}

inline Tensor& Interpreter::get_tensor(Word operand) const {
  return get_object_of_kind<Tensor>(operand, Object::Kind::kTensor);
}

inline Tuple& Interpreter::get_tuple(Word operand) const {
  return get_object_of_kind<Tuple>(operand, Object::Kind::kTuple);
}

inline bool Interpreter::replaces_sole_reference(Word result, Word operand) const {
  return result == operand && registers_[result]->references == 1;
}

inline void Interpreter::set_register(Word result, Object* value) {
  objects_.release(std::exchange(registers_[result], value));
}

inline Shape Interpreter::gather_integers(List operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) integer_list_[i] = integers_[operands[i]];
  return {integer_list_.data(), operands.size()};
}

inline void Interpreter::stage(List operands) {
  for (const Word operand : operands) staged_.push_back(retain(get_object(operand)));
}

inline void Interpreter::unstage(List results) {
  if (results.size() != staged_.size()) {
    fail("function '{}': a call returned {} results, expected {}", frame_->function->name,
         staged_.size(), results.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) set_register(results[i], staged_[i]);
  staged_.clear();
}

inline const Function& Interpreter::stage_call(Operands& operands) {
  run_context_.add_estimated_work(kBranchNs);
  auto& closure = get_object_of_kind<Tuple>(operands.read_word(), Object::Kind::kClosure);
  for (Object* capture : closure.fields()) staged_.push_back(retain(capture));
  stage(operands.read_list());
  const Function& callee = program_->executable.functions[closure.tag];
  if (staged_.size() != callee.parameter_count) {
    fail("function '{}': argument count is {}, expected {}", callee.name, staged_.size(),
         callee.parameter_count);
  }
  return callee;
}

inline void Interpreter::receive_arguments() {
  std::ranges::copy(staged_, registers_);
  staged_.clear();
}

inline void Interpreter::execute_check(Operands& operands) {
  const std::int64_t condition = integers_[operands.read_word()];
  const Word message = operands.read_word();
  const List values = operands.read_list();
  if (condition == 0) [[unlikely]] {
    throw Error(format_message(program_->executable.messages[message], gather_integers(values)));
  }
}

inline void Interpreter::execute_shape_of(Operands& operands) {
  const Tensor& source = get_tensor(operands.read_word());
  const List results = operands.read_list();
  if (results.size() != source.view.rank) {
    fail("function '{}': the operand is {}, expected rank {}", frame_->function->name,
         to_text(source.view), results.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) integers_[results[i]] = source.view.shape[i];
}

inline void Interpreter::execute_from_ints(Operands& operands) {
  const Word result = operands.read_word();
  const DType dtype = operands.read_dtype();
  const Shape shape = gather_integers(operands.read_list());
  const List elements = operands.read_list();
  if (count_elements(shape) != std::ssize(elements)) {
    fail("function '{}': element count is {}, expected {}", frame_->function->name, elements.size(),
         count_elements(shape));
  }
  Tensor* created = objects_.make_tensor(dtype, shape);
  set_register(result, created);
  for (std::size_t i = 0; i < elements.size(); ++i) {
    write_integer(created->view, static_cast<std::int64_t>(i), integers_[elements[i]]);
  }
}

inline void Interpreter::execute_alloc(Operands& operands) {
  const Word* instruction = operands.next() - 1;
  const Word result = operands.read_word();
  const DType dtype = operands.read_dtype();
  const Shape shape = gather_integers(operands.read_list());
  // Freeing the previous tensor first lets a loop reuse its memory in every iteration.
  set_register(result, nullptr);
  for (OutputPlacement& placement : placements_) {
    if (placement.allocation == instruction &&
        compute_size_bytes(dtype, shape) == std::ssize(placement.memory)) {
      placement.allocation = nullptr;
      registers_[result] = objects_.make_borrowed_tensor(dtype, shape, placement.memory.data());
      return;
    }
  }
  registers_[result] = objects_.make_tensor(dtype, shape);
}

inline void Interpreter::execute_kernel(Operands& operands) {
  const Word index = operands.read_word();
  const List buffers = operands.read_list();
  const List offsets = operands.read_list();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    buffer_list_[i] = get_tensor(buffers[i]).bytes() + integers_[offsets[i]];
  }
  const Shape arguments = gather_integers(operands.read_list());
  const KernelSite& site = program_->executable.kernel_sites[index];
  run_context_.add_estimated_work(kKernelNs);
  std::int32_t error_code = 0;
  run_context_.profile(
      [&] { return LitheProfileEvent{.nodes = site.nodes.c_str(), .site = index}; },
      [&] {
        error_code = program_->kernels[index](buffer_list_.data(), arguments.data(), &run_context_);
      });
  if (error_code == 0) [[likely]] {
    return;
  }
  run_context_.rethrow_failure();
  if (error_code > 0 && error_code <= std::ssize(site.faults))
    throw Error(site.faults[error_code - 1]);
  fail("{}: the kernel failed with code {}", site.nodes, error_code);
}

void Interpreter::execute_operator(Operands& operands) {
  const Word index = operands.read_word();
  const List inputs = operands.read_list();
  const List outputs = operands.read_list();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    object_list_[i] = inputs[i] == kAbsent ? nullptr : &get_tensor(inputs[i]);
  }
  const OperatorSite& site = program_->executable.operator_sites[index];
  run_context_.add_estimated_work(kOperatorNs);
  std::span<Tensor* const> results;
  try {
    run_context_.profile(
        [&] {
          return LitheProfileEvent{.nodes = site.node.c_str(),
                                   .operator_name = site.name.c_str(),
                                   .site = static_cast<Word>(program_->kernels.size()) + index};
        },
        [&] {
          results = operator_caller_.call(program_->operators[index], site,
                                          {object_list_.data(), inputs.size()});
        });
  } catch (const LimitError&) {
    throw;
  } catch (const Error& error) {
    run_context_.rethrow_failure();
    fail("{}: {}", describe(site), error.what());
  }
  // A stopped job ends the run even if the operator ignored it.
  run_context_.rethrow_failure();
  for (std::size_t i = 0; i < outputs.size(); ++i) set_register(outputs[i], retain(results[i]));
  operator_caller_.clear();
}

inline void Interpreter::execute_tuple(Object::Kind kind, Operands& operands) {
  const Word result = operands.read_word();
  const Word tag = operands.read_word();
  const List fields = operands.read_list();
  if (kind == Object::Kind::kClosure && fields.empty()) {
    set_register(result, const_cast<Tuple*>(&program_->captureless_closures[tag]));
    return;
  }
  stage(fields);
  Tuple* created = objects_.make_tuple(kind, tag, fields.size(), fields.size());
  std::ranges::copy(staged_, created->fields().begin());
  staged_.clear();
  set_register(result, created);
}

inline void Interpreter::execute_field(Operands& operands) {
  const Word result = operands.read_word();
  Tuple& source = get_tuple(operands.read_word());
  const std::int64_t index = integers_[operands.read_word()];
  if (static_cast<std::size_t>(index) >= source.count) {
    fail("function '{}': field index {} is out of range for a tuple of {} fields",
         frame_->function->name, index, source.count);
  }
  set_register(result, retain(source.fields()[index]));
}

void Interpreter::execute_splice(Operands& operands) {
  const Word result = operands.read_word();
  const Word operand = operands.read_word();
  Tuple& source = get_tuple(operand);
  const auto index = static_cast<std::size_t>(integers_[operands.read_word()]);
  const auto removed_count = static_cast<std::size_t>(integers_[operands.read_word()]);
  if (index > source.count || removed_count > source.count - index) {
    fail(
        "function '{}': a splice of {} fields at index {} is out of range for a tuple of {} fields",
        frame_->function->name, static_cast<std::int64_t>(removed_count),
        static_cast<std::int64_t>(index), source.count);
  }
  // The new fields are retained first, so that a tuple spliced into itself is copied and forms no
  // cycle.
  stage(operands.read_list());
  const std::span<Object*> fields = source.fields();
  const std::span<Object*> tail = fields.subspan(index + removed_count);
  const std::size_t count = index + staged_.size() + tail.size();
  const bool is_growing_list = replaces_sole_reference(result, operand);
  if (is_growing_list && count <= source.capacity) {
    run_context_.add_estimated_work(std::ssize(tail));
    for (Object* old : fields.subspan(index, removed_count)) objects_.release(old);
    std::memmove(static_cast<void*>(fields.data() + index + staged_.size()),
                 static_cast<void*>(tail.data()), tail.size_bytes());
    source.count = count;
    std::ranges::copy(staged_, fields.data() + index);
  } else {
    run_context_.add_estimated_work(static_cast<std::int64_t>(count));
    Tuple* created =
        objects_.make_tuple(source.kind, source.tag, count, is_growing_list ? 2 * count : count);
    auto next =
        std::ranges::transform(fields.first(index), created->fields().begin(), retain<Object>).out;
    std::ranges::transform(tail, std::ranges::copy(staged_, next).out, retain<Object>);
    set_register(result, created);
  }
  staged_.clear();
}

void Interpreter::execute_append(Operands& operands) {
  const Word result = operands.read_word();
  const Word operand = operands.read_word();
  Tensor& first = get_tensor(operand);
  const Tensor& second = get_tensor(operands.read_word());
  const bool has_rows = first.view.rank == 0 || first.view.shape[0] != 0;
  if (first.view.rank == 0 || second.view.rank == 0 ||
      (has_rows && (first.dtype() != second.dtype() ||
                    !std::ranges::equal(first.shape().subspan(1), second.shape().subspan(1))))) {
    fail("function '{}': cannot append {} to {}: row types differ", frame_->function->name,
         to_text(second.view), to_text(first.view));
  }
  const std::int64_t rows = add(first.view.shape[0], second.view.shape[0]);
  const std::size_t added_bytes = second.size_bytes;
  const std::size_t total_bytes = first.size_bytes + added_bytes;
  const bool is_growing_stack = replaces_sole_reference(result, operand);
  run_context_.add_estimated_work(
      static_cast<std::int64_t>((is_growing_stack ? added_bytes : total_bytes) / 64));
  const bool fits = total_bytes < first.block_bytes || (added_bytes == 0 && first.block_bytes != 0);
  if (has_rows && is_growing_stack && fits) {
    std::copy_n(second.bytes(), added_bytes, first.bytes() + first.size_bytes);
    first.view.count += second.view.count;
    first.own_extents()[0] = rows;
    first.size_bytes = total_bytes;
    return;
  }
  // The first rows are copied too, since they may be in an arena that the next iteration
  // overwrites.
  std::array<std::int64_t, kMaxRank> shape;
  std::ranges::copy(second.shape(), shape.begin());
  shape[0] = rows;
  Tensor* created =
      objects_.make_tensor(second.dtype(), {shape.data(), second.view.rank},
                           has_rows && is_growing_stack && added_bytes != 0 ? total_bytes : 0);
  std::copy_n(second.bytes(), added_bytes,
              std::copy_n(first.bytes(), first.size_bytes, created->bytes()));
  set_register(result, created);
}

void Interpreter::execute() {
  const Word* code = frame_->function->code.data();
  Operands operands(code);
  const auto execute_arithmetic = [&](auto operation) {
    const Word result = operands.read_word();
    const std::int64_t left = integers_[operands.read_word()];
    integers_[result] = operation(left, integers_[operands.read_word()]);
  };
  const auto jump = [&](Word target) {
    run_context_.add_estimated_work(kBranchNs);
    operands = Operands(code + target);
  };
  const auto start_call = [&](const Function& callee) {
    push_frame(callee);
    receive_arguments();
    code = callee.code.data();
    operands = Operands(code);
  };
  for (;;) {
    switch (static_cast<Opcode>(operands.read_word())) {
        // clang-format off
      case Opcode::kAdd: execute_arithmetic([](auto a, auto b) { return add(a, b); }); break;
      case Opcode::kMul: execute_arithmetic([](auto a, auto b) { return multiply(a, b); }); break;
      case Opcode::kDiv: execute_arithmetic([](auto a, auto b) { return divide(a, b); }); break;
      case Opcode::kMin: execute_arithmetic([](auto a, auto b) { return std::min(a, b); }); break;
      case Opcode::kMax: execute_arithmetic([](auto a, auto b) { return std::max(a, b); }); break;
      case Opcode::kLess: execute_arithmetic(std::less()); break;
      case Opcode::kEqual: execute_arithmetic(std::equal_to()); break;
      case Opcode::kCheck: execute_check(operands); break;
      case Opcode::kShapeOf: execute_shape_of(operands); break;
      case Opcode::kFromInts: execute_from_ints(operands); break;
      case Opcode::kAlloc: execute_alloc(operands); break;
      case Opcode::kKernel: execute_kernel(operands); break;
      case Opcode::kOperator: execute_operator(operands); break;
      case Opcode::kClosure: execute_tuple(Object::Kind::kClosure, operands); break;
      case Opcode::kTuple: execute_tuple(Object::Kind::kTuple, operands); break;
      case Opcode::kField: execute_field(operands); break;
      case Opcode::kSplice: execute_splice(operands); break;
      case Opcode::kAppend: execute_append(operands); break;
      case Opcode::kJump: jump(operands.read_word()); break;
      // clang-format on
      case Opcode::kJumpIfNot: {
        const std::int64_t condition = integers_[operands.read_word()];
        const Word target = operands.read_word();
        if (condition == 0) jump(target);
        break;
      }
      case Opcode::kReadInt: {
        const Word result = operands.read_word();
        const Tensor& source = get_tensor(operands.read_word());
        integers_[result] = read_integer(source.view, integers_[operands.read_word()]);
        break;
      }
      case Opcode::kView: {
        const Word result = operands.read_word();
        Tensor& source = get_tensor(operands.read_word());
        const std::int64_t offset_bytes = integers_[operands.read_word()];
        const DType dtype = operands.read_dtype();
        set_register(result, objects_.make_view(source, offset_bytes, dtype,
                                                gather_integers(operands.read_list())));
        break;
      }
      case Opcode::kMove: {
        const List results = operands.read_list();
        stage(operands.read_list());
        unstage(results);
        break;
      }
      case Opcode::kRelease:
        for (const Word result : operands.read_list()) set_register(result, nullptr);
        break;
      case Opcode::kUnpack: {
        const Word tag = operands.read_word();
        const Word count = operands.read_word();
        const Tuple& source = get_tuple(operands.read_word());
        integers_[tag] = source.tag;
        integers_[count] = static_cast<std::int64_t>(source.count);
        break;
      }
      case Opcode::kCall: {
        const Function& callee = stage_call(operands);
        frame_->resume = operands.next();
        start_call(callee);
        break;
      }
      case Opcode::kTailCall: {
        const Function& callee = stage_call(operands);
        pop_frame();
        start_call(callee);
        break;
      }
      case Opcode::kReturn:
        stage(operands.read_list());
        pop_frame();
        if (frame_ == nullptr) return;
        code = frame_->function->code.data();
        operands = Operands(frame_->resume);
        unstage(operands.read_list());
        break;
    }
  }
}

std::span<Object*> Interpreter::enter_function(const Program& program, std::uint32_t function) {
  program_ = &program;
  if (object_list_.size() < program.max_list_length) {
    // A call stages a closure's captures and its arguments.
    staged_.reserve(2 * program.max_list_length);
    integer_list_.resize(program.max_list_length);
    buffer_list_.resize(program.max_list_length);
    object_list_.resize(program.max_list_length);
  }
  const Function& callee = program_->executable.functions[function];
  return {push_frame(callee)->objects(), callee.parameter_count};
}

std::span<Object* const> Interpreter::run(std::span<OutputPlacement> placements) {
  placements_ = placements;
  execute();
  return staged_;
}

void Interpreter::clear() {
  while (frame_ != nullptr) pop_frame();
  for (Object* object : staged_) objects_.release(object);
  staged_.clear();
  operator_caller_.clear();
}

}  // namespace lithe::vm
