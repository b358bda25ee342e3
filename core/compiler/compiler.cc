#include "core/compiler/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/base/error.h"
#include "core/compiler/codegen/codegen.h"
#include "core/compiler/codegen/fork_guard.h"
#include "core/compiler/constant_evaluator.h"
#include "core/compiler/emit/emit.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/verify.h"
#include "core/compiler/lowering/lowering.h"
#include "core/compiler/onnx/import.h"
#include "core/compiler/text/text.h"

namespace lithe {
namespace {

using namespace passes;
using namespace lowering;

enum class Role : std::uint8_t { kOptimization, kRequired };

struct Pass {
  std::string_view name;
  void (*run)(Module&, const PassContext&);
  Role role = Role::kOptimization;
};

// Dead code is removed after each pass, which is all that the first one needs.
constexpr auto kPasses = std::to_array<Pass>({
    {"dead-code", [](Module&, const PassContext&) {}, Role::kRequired},
    {"fuse-dequantize", fuse_dequantize},
    {"promote-to-float32", promote_to_float32},
    {"attention", fuse_attention},
    {"layout", assign_layouts},
    {"one-hot", gather_one_hot_rows},
    // Before fusion, which moves the zero-point corrections into the epilogue.
    {"lower-int8-matmul", lower_int8_matmul},
    {"split-reductions", split_reductions},
    {"fuse-elementwise", fuse_elementwise},
    {"fuse-epilogues", fuse_epilogues},
    {"assign-precision", assign_precision},
    {"lower-gemv", lower_gemv},
    {"pack", pack_operands, Role::kRequired},
    {"winograd", apply_winograd},
    {"fuse-with-recompute", fuse_with_recompute},
    {"fast-math", apply_fast_math},
    {"encode-weights", encode_weights},
    {"tile-and-fuse", tile_and_fuse},
    {"outline", outline_kernels, Role::kRequired},
});

// The name of the module's state before the first pass.
constexpr std::string_view kImport = "import";

// The number of passes up to and including the named one.
std::size_t count_passes_through(std::string_view name) {
  if (name.empty() || name == kImport) return 0;
  const auto* pass = std::ranges::find(kPasses, name, &Pass::name);
  if (pass == kPasses.end()) {
    fail("unknown pass '{}', expected one of {}, {}", name, kImport,
         fmt::join(std::views::transform(kPasses, &Pass::name), ", "));
  }
  return pass - kPasses.begin() + 1;
}

void check_disabled_passes(const CompileOptions& options) {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPasses) {
    if (pass.role == Role::kOptimization) names.push_back(pass.name);
  }
  for (const std::string& name : options.disabled_passes) {
    if (std::ranges::contains(names, name)) continue;
    fail("cannot disable pass '{}', expected one of {}", name, fmt::join(names, ", "));
  }
}

void report_progress(const CompileOptions& options, std::string_view stage, std::size_t done,
                     std::size_t total) {
  if (options.on_progress) options.on_progress(stage, done, total);
}

Module read_module(const ModelSource& source, const CompileOptions& options) {
  const codegen::ForkGuard guard;
  return source.format == ModelSource::Format::kText ? text::parse(source, options)
                                                     : importer::import_model(source, options);
}

// The importer and the parser check their input, so an invalid module is a bug in a pass.
void verify_after_pass(const Module& module) {
  try {
    verify(module);
  } catch (const Error& error) {
    fail_internal("after pass '{}': {}", module.last_pass, error.what());
  }
}

// A module that was printed after a pass continues with the next one.
void run_passes(Module& module, const PassContext& context) {
  const CompileOptions& options = context.options;
  const std::size_t first = count_passes_through(module.last_pass);
  const std::size_t printed = std::max(count_passes_through(options.print_after), first);
  for (std::size_t done = first;; ++done) {
    const bool prints = done == printed && !options.print_after.empty() && options.on_print;
    if (prints || done == kPasses.size()) verify_after_pass(module);
    if (prints) options.on_print(text::print(module));
    if (done == kPasses.size()) return;
    report_progress(options, "optimizing", done, kPasses.size());
    const Pass& pass = kPasses[done];
    module.last_pass = pass.name;
    if (std::ranges::contains(options.disabled_passes, pass.name)) continue;
    pass.run(module, context);
    remove_dead_code(module);
  }
}

}  // namespace
}  // namespace lithe

void lithe_compile_model(const lithe::ModelSource& source, const lithe::CompileOptions& options,
                         lithe::Executable& executable) {
  using namespace lithe;
  const target::Variant variant = target::make_variant(target::find_targets(options.targets));
  count_passes_through(options.print_after);
  check_disabled_passes(options);
  const ir::Context context;
  report_progress(options, "reading", 0, 1);
  ir::Module module = read_module(source, options);
  run_passes(module, {options, variant, evaluate_constants});
  executable = emit::emit_executable(module);
  executable.kernel_libraries = codegen::compile_kernels(
      module.kernels, variant.targets, [&](std::size_t done, std::size_t total) {
        report_progress(options, "generating kernels", done, total);
      });
}
