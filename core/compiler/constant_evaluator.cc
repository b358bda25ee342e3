#include "core/compiler/constant_evaluator.h"

#include <ranges>

#include "core/base/thread_pool.h"
#include "core/compiler/codegen/codegen.h"
#include "core/compiler/ir/edit.h"
#include "core/compiler/lowering/outline.h"
#include "core/plugin_host/library.h"

namespace lithe {
namespace {

using namespace ir;

std::optional<HostTensor> run_kernel(LitheKernel kernel, const KernelCall& call, Tensor result) {
  const std::vector<std::int64_t> shape = *get_static_shape(result.shape());
  const Allocation memory = allocate(compute_size_bytes(result.dtype(), shape));
  std::vector<void*> buffers{memory.view.data()};
  for (const Tensor input : call.inputs) {
    const Constant* source = input.defined_by<Constant>();
    if (source == nullptr) return std::nullopt;
    buffers.push_back(const_cast<std::byte*>(source->tensor.data.view.data()));
  }
  ThreadPoolContext threads(0);
  const std::int32_t status = kernel(buffers.data(), nullptr, &threads);
  threads.rethrow_failure();
  if (status != 0) return std::nullopt;
  return HostTensor{.dtype = result.dtype(), .shape = shape, .data = memory.share()};
}

}  // namespace

void evaluate_constants(std::span<Statement* const> statements, Module& module) {
  std::vector<Kernel> kernels;
  lowering::Outliner outliner(kernels);
  std::vector<KernelCall> calls;
  calls.reserve(statements.size());
  for (Statement* statement : statements) calls.push_back(outliner.outline(*statement));
  const KernelLibrary library = codegen::compile_kernels(kernels, {&target::get_host_target()})[0];
  const Plugin plugin = open_plugin_image(library.image.view);

  Consumers consumers = find_consumers(module);
  for (const auto [statement, call] : std::views::zip(statements, calls)) {
    std::optional<HostTensor> tensor =
        run_kernel(plugin.table->kernels[call.kernel], call, statement->results[0]);
    if (!tensor) continue;
    statement->operation = Constant{std::move(*tensor)};
    // Freeing each source after its last use keeps the peak near one copy of the weights.
    for (const Tensor input : call.inputs) {
      std::erase(consumers[input], statement);
      if (consumers[input].empty()) input.defined_by<Constant>()->tensor.data = {};
    }
  }
}

}  // namespace lithe
