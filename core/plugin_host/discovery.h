// Finds plugins in directories, and operators in plugins.
#pragma once

#include <lithe/plugin.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/plugin_host/library.h"

namespace lithe {

// Returns the search path, in order: `plugin_path`, LITHE_PLUGIN_PATH, the installed directory.
std::vector<std::filesystem::path> get_plugin_directories(
    std::span<const std::filesystem::path> plugin_path);

// Returns the regular files in `directory`, sorted by name, or none if it is unreadable.
std::vector<std::filesystem::path> list_files(const std::filesystem::path& directory);

struct PluginCandidate {
  std::filesystem::path file;
  Plugin plugin;            // its table is null if the file was skipped
  std::string skip_reason;  // the reason for skipping it
};

// Opens every plugin in `directory`.
std::vector<PluginCandidate> scan_directory(const std::filesystem::path& directory);

struct FoundOperator {
  Plugin plugin;
  const LitheOperator* definition;
};

// Searches `loaded_plugins` first, and then scans directories lazily, one at a time. The first
// directory that defines the operator wins. Two definitions in one directory are an error.
class OperatorFinder {
 public:
  OperatorFinder(std::vector<Plugin> loaded_plugins,
                 std::span<const std::filesystem::path> plugin_path);

  std::optional<FoundOperator> find(std::string_view domain, std::string_view name,
                                    std::int64_t version);
  // Like `find`, but throws an error that lists the searched directories and the near matches.
  FoundOperator require(std::string_view domain, std::string_view name, std::int64_t version);
  // After a failed search, describes the operator's other versions and the skipped libraries.
  [[nodiscard]] std::vector<std::string> describe_near_matches(std::string_view domain,
                                                               std::string_view name) const;

 private:
  std::vector<std::filesystem::path> plugin_path_;
  std::vector<std::filesystem::path> directories_;
  std::vector<std::vector<PluginCandidate>>
      groups_;  // the loaded plugins, then each scanned directory
};

}  // namespace lithe
