// Compiles kernels into shared objects that implement the plugin interface.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/base/executable.h"
#include "core/compiler/ir/module.h"
#include "core/compiler/target/target.h"

namespace lithe::codegen {

using ProgressCallback = std::function<void(std::size_t done, std::size_t total)>;

// Returns one library for each target, unless another of the targets has the same code.
std::vector<KernelLibrary> compile_kernels(std::span<const ir::Kernel> kernels,
                                           std::vector<const target::Target*> targets,
                                           const ProgressCallback& on_progress = {});

}  // namespace lithe::codegen
