// `lithe plugins`.
#include <fmt/core.h>

#include "core/base/error.h"
#include "core/plugin_host/discovery.h"
#include "plugins/standard/standard.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

std::string format_versions(const LitheOperator& definition) {
  if (definition.last_version == 0) return fmt::format("from version {}", definition.first_version);
  return fmt::format("versions {} to {}", definition.first_version, definition.last_version);
}

void print_plugin(std::string_view file, const Plugin& plugin) {
  fmt::print("  {}: {}\n", escape_text(file), escape_text(plugin.table->name));
  if (plugin.table->kernel_count != 0) {
    fmt::print("    {} generated kernels\n", plugin.table->kernel_count);
  }
  for (const LitheOperator* definition : plugin.operators()) {
    fmt::print("    {}.{}, {}\n", escape_text(definition->domain), escape_text(definition->name),
               format_versions(*definition));
  }
}

}  // namespace

void plugins(const PluginsArguments& arguments) {
  fmt::print("The runtime\n");
  print_plugin("built in", open_linked_plugin(query_standard_plugin));
  for (const std::filesystem::path& directory : get_plugin_directories(arguments.plugin_path)) {
    fmt::print("{}\n", escape_text(redact_private_keys(directory)));
    const std::vector<PluginCandidate> candidates = scan_directory(directory);
    if (std::error_code ignored; candidates.empty()) {
      fmt::print("  ({})\n", is_directory(directory, ignored) ? "no files" : "no such directory");
    }
    for (const PluginCandidate& candidate : candidates) {
      const std::string file = candidate.file.filename();
      if (candidate.plugin.table) {
        print_plugin(file, candidate.plugin);
      } else {
        fmt::print("  {}: skipped: {}\n", escape_text(file), escape_text(candidate.skip_reason));
      }
    }
  }
}

}  // namespace lithe::cli
