// Prevents a command from overwriting a file that it reads.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "core/compiler/options.h"

namespace lithe {

// Each check fails if one of the outputs is the same file as an input, by device and inode, so that
// symbolic links, hard links and alternative paths are all detected.
class OverwriteGuard {
 public:
  OverwriteGuard() = default;
  // Checks the files that any command may read: the program, the user's key and the trusted keys.
  explicit OverwriteGuard(std::vector<std::filesystem::path> outputs);

  // `description` completes the message "output X would overwrite ...".
  void check_input(std::string_view description, const std::filesystem::path& input) const;
  // Checks the model file and the compiler library. Returns a source that checks its external data
  // during compilation, and that this object must outlive.
  [[nodiscard]] ModelSource guard_source(ModelSource source) const;
  // Checks the libraries in the plugin directories, except external kernel files.
  void check_plugins(std::span<const std::filesystem::path> plugin_path) const;
  // Checks the external kernel files in the directories that loading `artifact` searches.
  void check_kernel_files(const std::filesystem::path& artifact,
                          std::span<const std::filesystem::path> plugin_path) const;

 private:
  std::vector<std::filesystem::path> existing_outputs_;
};

}  // namespace lithe
