#include "core/compiler/codegen/codegen.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <utility>

#include "core/base/thread_pool.h"
#include "core/compiler/codegen/fork_guard.h"
#include "core/compiler/codegen/kernel_function.h"
#include "core/compiler/codegen/linker.h"
#include "core/compiler/codegen/llvm_backend.h"
#include "core/compiler/ir/clone_kernel.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::codegen {
namespace {

using namespace ir;

// Setting up LLVM's passes for a module costs as much as compiling a small kernel.
constexpr std::size_t kKernelsPerModule = 4;

std::vector<Contraction> collect_contractions(std::span<const Kernel> kernels) {
  std::vector<Contraction> contractions;
  for (const Kernel& kernel : kernels) {
    const auto* list = std::get_if<StageList>(&kernel.body);
    if (list == nullptr) continue;
    for (const Stage& stage : list->stages) {
      for (const Scalar node : find_nodes(ScalarOp::kContract, stage.store.value)) {
        contractions.push_back(node->contraction);
      }
    }
  }
  return contractions;
}

// Compiles every `stride`-th kernel from `first`. Each has its own Context, on the calling thread.
std::string compile_module(std::span<const Kernel> kernels, std::size_t first, std::size_t stride,
                           const Target& target) {
  const ForkGuard guard;
  VectorBuilder builder(target);
  for (std::size_t index = first; index < kernels.size(); index += stride) {
    const Context context;
    define_kernel(builder, clone_kernel(kernels[index]), index);
  }
  return compile_object(builder);
}

KernelLibrary link_library(std::vector<std::string> objects, std::size_t kernel_count,
                           const Target& target) {
  const ForkGuard guard;
  const std::string identity = compute_identity(objects);
  VectorBuilder table(target);
  table.define_plugin(identity, kernel_count);
  objects.push_back(compile_object(table));
  return {std::string(target.name), identity, link_objects(objects)};
}

}  // namespace

std::vector<KernelLibrary> compile_kernels(std::span<const Kernel> kernels,
                                           std::vector<const Target*> targets,
                                           const ProgressCallback& on_progress) {
  if (kernels.empty()) return {};
  remove_redundant_targets(targets, collect_contractions(kernels));
  const std::size_t module_count = (kernels.size() + kKernelsPerModule - 1) / kKernelsPerModule;
  std::vector objects(targets.size(), std::vector<std::string>(module_count));
  std::mutex progress_mutex;
  std::size_t done = 0;
  parallel_for(0, targets.size() * module_count, [&](std::size_t i) {
    const std::size_t target = i / module_count;
    objects[target][i % module_count] =
        compile_module(kernels, i % module_count, module_count, *targets[target]);
    const std::scoped_lock lock(progress_mutex);
    if (on_progress) on_progress(++done, targets.size() * module_count);
  });
  std::vector<KernelLibrary> libraries;
  for (auto [target, target_objects] : std::views::zip(targets, objects)) {
    libraries.push_back(link_library(std::move(target_objects), kernels.size(), *target));
  }
  return libraries;
}

}  // namespace lithe::codegen
