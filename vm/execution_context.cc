#include "vm/execution_context.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "vm/type_text.h"

namespace lithe::vm {
namespace {

using Kind = ValueType::Kind;

constexpr std::int64_t kFieldNs = 20;

std::span<std::byte> get_memory(const LitheTensor& tensor) {
  const std::int64_t size_bytes = tensor.count * get_byte_width(static_cast<DType>(tensor.dtype));
  return {static_cast<std::byte*>(tensor.data), static_cast<std::size_t>(size_bytes)};
}

bool overlaps(std::span<const std::byte> left, std::span<const std::byte> right) {
  return std::less()(left.data(), right.data() + right.size()) &&
         std::less()(right.data(), left.data() + left.size());
}

// Returns a tuple's field types, or the single element type of a sequence or optional. Returns
// nullopt if the tuple does not match `type`.
std::optional<std::span<const ValueType>> find_field_types(const LitheValue& tuple,
                                                           const ValueType& type,
                                                           std::span<const DataType> data_types) {
  std::span<const ValueType> fields = type.children;
  bool is_valid = tuple.tag == 0;
  if (type.kind == Kind::kData) {
    const std::vector<Constructor>& constructors = data_types[type.data_type].constructors;
    is_valid = tuple.tag < constructors.size();
    if (is_valid) fields = constructors[tuple.tag].fields;
  }
  if (type.kind == Kind::kOptional) is_valid = is_valid && tuple.field_count <= 1;
  if (type.kind == Kind::kTuple || type.kind == Kind::kData) {
    is_valid = is_valid && tuple.field_count == fields.size();
  }
  is_valid = is_valid && type.kind != Kind::kTensor && type.kind != Kind::kClosure;
  return is_valid ? std::optional(fields) : std::nullopt;
}

[[noreturn]] void fail_input(const Port& port, const LitheValue& value, const ValueType& type,
                             std::span<const DataType> data_types) {
  std::string actual =
      fmt::format("a tuple of {} fields with tag {}", value.field_count, value.tag);
  std::string_view mismatch = "type";
  if (value.is_tensor()) actual = to_text(value.tensor);
  if (value.is_tensor() && type.kind == Kind::kTensor) {
    mismatch = value.tensor.dtype != static_cast<int>(type.dtype) ? "dtype"
               : value.tensor.rank != type.shape.size()           ? "rank"
                                                                  : "size";
  }
  fail("input '{}' has the wrong {}: {} is {}, expected {}", port.name, mismatch,
       &type == &port.type ? "it" : "a nested value", actual, to_text(type, data_types));
}

void check_result_count(std::size_t actual_count, std::size_t declared_count) {
  if (actual_count != declared_count)
    fail("the function returned {} values, expected {}", actual_count, declared_count);
}

}  // namespace

// Resets the context for the next run, on success and on error.
class ExecutionContext::Scope {
 public:
  Scope(ExecutionContext& context, const Program& program, int thread_count,
        const LitheRunOptions& options)
      : context_(context) {
    context.program_ = &program;
    context.heap_.begin_run(options.memory_limit_bytes);
    context.run_context_.begin_run(options, thread_count);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    context_.placements_.clear();
    context_.imports_.clear();
    context_.exports_.clear();
    context_.interpreter_.clear();
    context_.run_context_.end_run();
    context_.objects_.free_strings();
    context_.heap_.end_run(context_.program_->footprint_history);
  }

 private:
  ExecutionContext& context_;
};

void ExecutionContext::run(const Program& program, int thread_count, const LitheRunOptions& options,
                           std::span<const LitheValue* const> inputs,
                           std::span<LitheValue*> outputs) {
  const Scope scope(*this, program, thread_count, options);
  const Entry& entry = program_->executable.entries[options.entry];
  if (options.output_buffers != nullptr) plan_placements(options);
  const std::span<Object*> parameters = interpreter_.enter_function(program, entry.function);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    import_value(entry.inputs[i], inputs[i], parameters[i]);
  }
  const std::span<Object* const> results = interpreter_.run(placements_);
  check_result_count(results.size(), outputs.size());
  if (options.output_buffers != nullptr) {
    export_to_buffers(options, results, outputs);
  } else {
    for (std::size_t i = 0; i < outputs.size(); ++i) export_value(*results[i], outputs[i]);
  }
}

std::vector<OwnedValue> ExecutionContext::run_initializer(const Program& program,
                                                          int thread_count) {
  const LitheRunOptions options{};
  const Scope scope(*this, program, thread_count, options);
  interpreter_.enter_function(program, *program_->executable.initializer);
  const std::span<Object* const> results = interpreter_.run({});
  check_result_count(results.size(), program_->executable.derived_constants);
  std::vector<OwnedValue> values(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i]->kind != Object::Kind::kTensor) fail("initializer result {} is not a tensor", i);
    values[i].reset(export_tensor(static_cast<Tensor&>(*results[i])));
  }
  return values;
}

void ExecutionContext::plan_placements(const LitheRunOptions& options) {
  const Entry& entry = program_->executable.entries[options.entry];
  for (std::size_t i = 0; i < entry.outputs.size(); ++i) {
    const LitheValue* buffer = options.output_buffers[i];
    if (buffer == nullptr) continue;
    const std::string& name = entry.outputs[i].name;
    if (!buffer->is_tensor() || buffer->tensor.dtype == LITHE_STRING) {
      fail("the buffer for output '{}' must be a numeric tensor", name);
    }
    const std::span<std::byte> memory = get_memory(buffer->tensor);
    for (const OutputPlacement& other : placements_) {
      if (overlaps(memory, other.memory))
        fail("the buffer for output '{}' overlaps another output buffer", name);
    }
    placements_.push_back({program_->output_allocations[options.entry][i], memory});
  }
}

// Uses an explicit worklist, since values may nest deeper than the stack allows.
void ExecutionContext::import_value(const Port& port, const LitheValue* value, Object*& slot) {
  if (value == nullptr) fail("input '{}' is missing", port.name);
  import_part(port, {value, &port.type, &slot});
  while (!imports_.empty()) {
    const Import part = imports_.back();
    imports_.pop_back();
    run_context_.add_estimated_work(kFieldNs);
    import_part(port, part);
  }
}

void ExecutionContext::import_part(const Port& port, const Import& part) {
  const LitheValue& value = *part.value;
  const ValueType& type = *part.type;
  const std::span<const DataType> data_types = program_->executable.data_types;
  if (value.is_tensor()) {
    const LitheTensor& tensor = value.tensor;
    if (type.kind != Kind::kTensor || !matches_type(tensor, type))
      fail_input(port, value, type, data_types);
    *part.slot = objects_.make_borrowed_tensor(static_cast<DType>(tensor.dtype),
                                               {tensor.shape, tensor.rank}, tensor.data);
    // An output buffer that overlaps an input is written only at the end of the run.
    for (OutputPlacement& placement : placements_) {
      if (overlaps(placement.memory, get_memory(tensor))) placement.allocation = nullptr;
    }
    return;
  }
  const auto types = find_field_types(value, type, data_types);
  if (!types) fail_input(port, value, type, data_types);
  Tuple* tuple =
      objects_.make_tuple(Object::Kind::kTuple, value.tag, value.field_count, value.field_count);
  *part.slot = tuple;
  for (std::size_t i = value.field_count; i-- > 0;) {
    imports_.push_back(
        {value.fields()[i], &(*types)[types->size() == 1 ? 0 : i], &tuple->fields()[i]});
  }
}

void ExecutionContext::export_value(Object& object, LitheValue*& slot) {
  for (Export part{&object, &slot};; part = exports_.back(), exports_.pop_back()) {
    if (part.object->kind == Object::Kind::kClosure)
      fail("a closure cannot be returned from an entry");
    if (part.object->kind == Object::Kind::kTensor) {
      *part.slot = export_tensor(static_cast<Tensor&>(*part.object));
    } else if (auto& tuple = static_cast<Tuple&>(*part.object); tuple.exported != nullptr) {
      *part.slot = retain_value(tuple.exported);
    } else {
      heap_.charge(sizeof(LitheValue) + tuple.fields().size_bytes());
      *part.slot = tuple.exported = make_tuple_value(tuple.tag, tuple.count);
      for (std::size_t i = 0; i < tuple.count; ++i) {
        exports_.push_back({tuple.fields()[i], &tuple.exported->fields()[i]});
      }
    }
    if (exports_.empty()) return;
  }
}

// Detaches the tensor's block if the run owns it and the tensor covers more than half of it.
// Otherwise it copies, so that an output never aliases an input, a constant or another output.
LitheValue* ExecutionContext::export_tensor(Tensor& tensor) {
  if (tensor.dtype() == DType::kString || tensor.size_bytes <= Heap::kTinyBytes) {
    const std::size_t size_bytes = compute_copy_size_bytes(tensor.view, run_context_);
    heap_.charge(size_bytes);
    return copy_value(tensor.view, size_bytes, run_context_);
  }
  OwnedValue value(make_value(tensor.view));
  Tensor& owner = tensor.base != nullptr ? *tensor.base : tensor;
  if (owner.block_bytes != 0 && tensor.size_bytes > owner.size_bytes / 2) {
    heap_.detach_block(owner.view.data, std::exchange(owner.block_bytes, 0), value->memory);
  } else {
    value->tensor.data = heap_.allocate(tensor.size_bytes);
    heap_.detach_block(value->tensor.data, tensor.size_bytes, value->memory);
    std::memcpy(value->tensor.data, tensor.view.data, tensor.size_bytes);
  }
  return value.release();
}

void ExecutionContext::export_to_buffers(const LitheRunOptions& options,
                                         std::span<Object* const> results,
                                         std::span<LitheValue*> outputs) {
  const Entry& entry = program_->executable.entries[options.entry];
  // A result may alias another output's buffer, so all results are exported before any buffer is
  // written.
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (const LitheValue* buffer = options.output_buffers[i]) {
      const std::string& name = entry.outputs[i].name;
      if (results[i]->kind != Object::Kind::kTensor) fail("output '{}' is not a tensor", name);
      const LitheTensor& expected = buffer->tensor;
      const Tensor& result = static_cast<Tensor&>(*results[i]);
      if (expected.dtype != result.view.dtype ||
          !std::ranges::equal(Shape(expected.shape, expected.rank), result.shape())) {
        fail("output '{}' is {}, but its buffer is {}", name, to_text(result.view),
             to_text(expected));
      }
      if (expected.data == result.view.data) continue;
    }
    export_value(*results[i], outputs[i]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const LitheValue* buffer = options.output_buffers[i];
    if (buffer == nullptr) continue;
    const OwnedValue temporary(std::exchange(outputs[i], retain_value(buffer)));
    if (temporary)
      std::ranges::copy(get_memory(temporary->tensor), get_memory(buffer->tensor).begin());
  }
}

}  // namespace lithe::vm
