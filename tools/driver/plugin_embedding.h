// Finds the operator plugins that an executable requires, and their builds for each architecture.
#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/base/executable.h"
#include "core/compiler/options.h"

namespace lithe {

struct RequiredPlugin {
  std::filesystem::path file;  // the build for the host
  // The domains and names of the operators that the executable calls.
  std::set<std::string> identifiers;
};

// In order of first use. The standard plugin is linked into the runtime, and is not listed.
std::vector<RequiredPlugin> find_required_plugins(
    const Executable& executable, std::span<const std::filesystem::path> plugin_path);

// Returns one build of each plugin for each architecture of `options.targets`. Fails if one of them
// is not on the plugin path.
std::vector<EmbeddedPlugin> read_plugin_builds(std::span<const RequiredPlugin> plugins,
                                               const CompileOptions& options);

}  // namespace lithe
