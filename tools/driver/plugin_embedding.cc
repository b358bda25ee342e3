#include "tools/driver/plugin_embedding.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>

#include "core/base/error.h"
#include "core/base/source_file.h"
#include "core/plugin_host/architecture.h"
#include "core/plugin_host/discovery.h"
#include "plugins/standard/standard.h"
#include "tools/driver/driver.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

// Maps each architecture to its first target.
std::map<Architecture, std::string> get_architectures(std::span<const std::string> targets) {
  if (targets.empty()) return {{kHostArchitecture, "host"}};
  std::map<Architecture, std::string> architectures;
  for (const std::string& target : targets) {
    architectures.emplace(target == "host" ? kHostArchitecture : get_target_architecture(target),
                          target);
  }
  return architectures;
}

// A library for another architecture cannot be loaded and queried. It is identified by its C
// strings instead: the query function's symbol, and the operators' domains and names.
std::optional<Bytes> read_if_build_of(const RequiredPlugin& plugin, Architecture architecture,
                                      const fs::path& path) {
  const SourceFile file(path);
  if (find_image_architecture(file.read_prefix(kElfHeaderBytes).view) != architecture) return {};
  Bytes image = file.read_prefix(file.size_bytes());
  const std::string_view text(reinterpret_cast<const char*>(image.view.data()), image.view.size());
  const auto has_string = [&](const std::string& value) { return text.contains(value + '\0'); };
  if (!has_string("lithe_plugin_query") || !std::ranges::all_of(plugin.identifiers, has_string)) {
    return {};
  }
  return image;
}

// As in plugin discovery, the first directory with a match wins.
std::optional<EmbeddedPlugin> find_foreign_build(const RequiredPlugin& plugin,
                                                 Architecture architecture,
                                                 std::span<const fs::path> plugin_path) {
  for (const fs::path& directory : get_plugin_directories(plugin_path)) {
    std::map<fs::path, EmbeddedPlugin> matches;  // by canonical path, so that links count once
    for (const fs::path& file : list_files(directory)) {
      if (!has_extension(file, ".so") || access(file.c_str(), R_OK) != 0) continue;
      const std::optional<Bytes> image = read_if_build_of(plugin, architecture, file);
      if (!image) continue;
      EmbeddedPlugin build{fmt::format("{} ({})", file.filename().native(), get_name(architecture)),
                           *image};
      if (file.filename() == plugin.file.filename()) return build;
      matches.emplace(fs::canonical(file), build);
    }
    if (matches.size() > 1) {
      fail("both '{}' and '{}' may be the {} build of plugin '{}'; remove one",
           matches.begin()->first.native(), matches.rbegin()->first.native(),
           get_name(architecture), plugin.file.native());
    }
    if (!matches.empty()) return matches.begin()->second;
  }
  return std::nullopt;
}

}  // namespace

std::vector<RequiredPlugin> find_required_plugins(const Executable& executable,
                                                  std::span<const fs::path> plugin_path) {
  OperatorFinder finder({open_linked_plugin(query_standard_plugin)}, plugin_path);
  std::vector<RequiredPlugin> plugins;
  for (const OperatorSite& site : executable.operator_sites) {
    const fs::path file = finder.require(site.domain, site.name, site.version).plugin.file;
    if (file.empty()) continue;
    auto plugin = std::ranges::find(plugins, file, &RequiredPlugin::file);
    if (plugin == plugins.end()) plugin = plugins.insert(plugin, RequiredPlugin{.file = file});
    plugin->identifiers.insert(site.domain);
    plugin->identifiers.insert(site.name);
  }
  return plugins;
}

std::vector<EmbeddedPlugin> read_plugin_builds(std::span<const RequiredPlugin> plugins,
                                               const CompileOptions& options) {
  std::vector<EmbeddedPlugin> builds;
  for (const auto& [architecture, target] : get_architectures(options.targets)) {
    for (const RequiredPlugin& plugin : plugins) {
      const std::optional<EmbeddedPlugin> build =
          architecture == kHostArchitecture
              ? EmbeddedPlugin{plugin.file.filename(), read_source_file(plugin.file)}
              : find_foreign_build(plugin, architecture, options.plugin_path);
      if (!build) {
        fail(
            "cannot embed plugin '{}' for target {}: the plugin path has no {} build of it; add "
            "that build's directory with --plugin-path",
            plugin.file.native(), target, get_name(architecture));
      }
      // One library may combine several of the host's plugins.
      const auto is_same_image = [&](const EmbeddedPlugin& other) {
        return std::ranges::equal(other.image.view, build->image.view);
      };
      if (std::ranges::none_of(builds, is_same_image)) builds.push_back(*build);
    }
  }
  return builds;
}

}  // namespace lithe
