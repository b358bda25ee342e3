#include "core/plugin_host/discovery.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "core/base/error.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

std::string describe(const Plugin& plugin) {
  return plugin.file.empty() ? fmt::format("plugin '{}'", plugin.table->name)
                             : fmt::format("'{}'", plugin.file.native());
}

// Returns every version of the operator that `candidates` define.
std::vector<FoundOperator> find_definitions(std::span<const PluginCandidate> candidates,
                                            std::string_view domain, std::string_view name) {
  std::vector<FoundOperator> found;
  for (const PluginCandidate& candidate : candidates) {
    if (!candidate.plugin.table) continue;
    for (const LitheOperator* op : candidate.plugin.operators()) {
      if (op->name == name && op->domain == domain) found.push_back({candidate.plugin, op});
    }
  }
  return found;
}

bool has_library_extension(const fs::path& file) {
  return strcasecmp(file.extension().c_str(), ".so") == 0;
}

bool supports_version(const LitheOperator& op, std::int64_t version) {
  return op.first_version <= version && (op.last_version == 0 || version <= op.last_version);
}

}  // namespace

std::vector<fs::path> get_plugin_directories(std::span<const fs::path> plugin_path) {
  std::vector<fs::path> directories(plugin_path.begin(), plugin_path.end());
  if (const char* variable = secure_getenv("LITHE_PLUGIN_PATH")) {
    std::istringstream list(variable);
    for (std::string directory; std::getline(list, directory, ':');)
      directories.emplace_back(directory);
  }
  directories.push_back(get_installed_plugin_directory());
  // Unlike in PATH, an empty entry is not the working directory.
  std::erase(directories, fs::path());
  return directories;
}

std::vector<fs::path> list_files(const fs::path& directory) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    if (entry.is_regular_file(error)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<PluginCandidate> scan_directory(const fs::path& directory) {
  std::vector<PluginCandidate> candidates;
  for (const fs::path& file : list_files(directory)) {
    PluginCandidate& candidate = candidates.emplace_back(PluginCandidate{.file = file});
    try {
      if (!has_library_extension(file)) fail("its name does not end in .so");
      candidate.plugin = open_plugin(file);
    } catch (const Error& error) {
      candidate.skip_reason = error.what();
    }
  }
  return candidates;
}

OperatorFinder::OperatorFinder(std::vector<Plugin> loaded_plugins,
                               std::span<const fs::path> plugin_path)
    : plugin_path_(plugin_path.begin(), plugin_path.end()), groups_(1) {
  for (Plugin& plugin : loaded_plugins) groups_.front().push_back({.plugin = std::move(plugin)});
}

std::optional<FoundOperator> OperatorFinder::find(std::string_view domain, std::string_view name,
                                                  std::int64_t version) {
  for (std::size_t group = 0; group <= directories_.size(); ++group) {
    if (group == groups_.size()) groups_.push_back(scan_directory(directories_[group - 1]));
    std::optional<FoundOperator> match;
    for (const FoundOperator& found : find_definitions(groups_[group], domain, name)) {
      if (!supports_version(*found.definition, version)) continue;
      // Links to the same file resolve to the same definition.
      if (match && match->definition != found.definition) {
        fail("both {} and {} define {}.{} at version {}: remove one", describe(match->plugin),
             describe(found.plugin), domain, name, version);
      }
      match = found;
    }
    if (match) return match;
    if (directories_.empty()) directories_ = get_plugin_directories(plugin_path_);
  }
  return std::nullopt;
}

FoundOperator OperatorFinder::require(std::string_view domain, std::string_view name,
                                      std::int64_t version) {
  if (std::optional<FoundOperator> found = find(domain, name, version)) return *found;
  std::string details;
  for (const fs::path& directory : directories_)
    details += fmt::format("\n  searched '{}'", directory.native());
  for (const std::string& near_match : describe_near_matches(domain, name))
    details += "\n  " + near_match;
  fail(
      "no plugin defines {}.{} at version {}; specify its directory with --plugin-path or "
      "LITHE_PLUGIN_PATH{}",
      domain, name, version, details);
}

std::vector<std::string> OperatorFinder::describe_near_matches(std::string_view domain,
                                                               std::string_view name) const {
  std::vector<std::string> near_matches;
  for (const std::vector<PluginCandidate>& group : groups_) {
    for (const auto& [plugin, op] : find_definitions(group, domain, name)) {
      near_matches.push_back(
          fmt::format("{} has versions {} to {}", describe(plugin), op->first_version,
                      op->last_version == 0 ? "the newest" : std::to_string(op->last_version)));
    }
    for (const PluginCandidate& candidate : group) {
      if (candidate.plugin.table || !has_library_extension(candidate.file)) continue;
      near_matches.push_back(
          fmt::format("skipped '{}': {}", candidate.file.native(), candidate.skip_reason));
    }
  }
  return near_matches;
}

}  // namespace lithe
