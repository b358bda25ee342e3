#include "tools/cli/workload.h"

#include "core/base/error.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

std::size_t select_entry(const Model& model, const std::string& name) {
  if (model.entries().empty()) fail("the model has no entry function");
  return name.empty() ? 0 : model.find_entry(name);
}

}  // namespace

Bytes compile_if_needed(const WorkloadArguments& arguments, Compression compression,
                        const OverwriteGuard& guard) {
  if (!needs_compiling(arguments.model)) {
    if (!arguments.compile.shapes.empty()) fail("--shape does not apply to a compiled artifact");
    if (arguments.precision) fail("--precision does not apply to a compiled artifact");
    return {};
  }
  ProgressLine progress;
  BuildOptions options{.compile = arguments.compile, .compression = compression};
  if (arguments.precision) options.compile.precision = *arguments.precision;
  options.compile.plugin_path = arguments.load.plugin_path;
  options.compile.on_progress = std::ref(progress);
  return compile_to_memory(guard.guard_source(open_model(arguments.model)), options,
                           Signing::kUnsigned);
}

Model load_model(const WorkloadArguments& arguments, const Bytes& compiled) {
  if (!compiled.owner) return Model(arguments.model, arguments.load);
  ModelOptions options = arguments.load;
  options.trust = {"any"};  // the artifact was compiled by this process
  return Model(compiled.view, options);
}

Workload::Workload(const WorkloadArguments& arguments, Model model, const OverwriteGuard& guard)
    : model_(std::move(model)),
      entry_(select_entry(model_, arguments.entry)),
      inputs_(arguments.inputs, {entry().inputs, entry().input_count}, guard) {
  guard.check_input("the model itself", arguments.model);
  guard.check_plugins(arguments.load.plugin_path);
  guard.check_kernel_files(arguments.model, arguments.load.plugin_path);
}

Workload::Workload(const WorkloadArguments& arguments, const OverwriteGuard& guard)
    : Workload(arguments,
               load_model(arguments, compile_if_needed(arguments, Compression::kNone, guard)),
               guard) {}

}  // namespace lithe::cli
