// The state of one run, which later runs of any program reuse. It converts values at the API
// boundary: inputs are type-checked and borrowed, and outputs are transferred to the caller.
#pragma once

#include <lithe/lithe.h>

#include <span>
#include <vector>

#include "vm/interpreter.h"

namespace lithe::vm {

class ExecutionContext {
 public:
  // `options.entry` must be valid, and the counts must match it. `outputs` must be null on entry;
  // after an error some may be non-null.
  void run(const Program& program, int thread_count, const LitheRunOptions& options,
           std::span<const LitheValue* const> inputs, std::span<LitheValue*> outputs);
  std::vector<OwnedValue> run_initializer(const Program& program, int thread_count);

 private:
  class Scope;

  struct Import {
    const LitheValue* value;
    const ValueType* type;
    Object** slot;
  };
  struct Export {
    Object* object;
    LitheValue** slot;
  };

  void plan_placements(const LitheRunOptions& options);
  void import_value(const Port& port, const LitheValue* value, Object*& slot);
  void import_part(const Port& port, const Import& part);
  void export_value(Object& object, LitheValue*& slot);
  LitheValue* export_tensor(Tensor& tensor);
  void export_to_buffers(const LitheRunOptions& options, std::span<Object* const> results,
                         std::span<LitheValue*> outputs);

  const Program* program_ = nullptr;  // valid during a run
  Heap heap_;
  RunContext run_context_{heap_};
  ObjectAllocator objects_{heap_, run_context_};
  Interpreter interpreter_{objects_, run_context_};
  // These keep their capacity between runs.
  std::vector<OutputPlacement> placements_;
  std::vector<Import> imports_;
  std::vector<Export> exports_;
};

}  // namespace lithe::vm
