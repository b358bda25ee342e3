// Opens a plugin through Boost.DLL.
#pragma once

#include <lithe/plugin.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace lithe {

// A loaded plugin whose table has been validated. It is unloaded when its last copy is destroyed.
struct Plugin {
  std::shared_ptr<const LithePlugin> table;
  std::filesystem::path file;  // empty unless it was opened from a file

  [[nodiscard]] std::span<const LitheOperator* const> operators() const {
    return {table->operators, table->operator_count};
  }
};

// These functions throw a reason, such as "it does not export lithe_plugin_query", without the
// path.

// Does not load a library, and so runs none of its code, unless it exports the query function.
Plugin open_plugin(const std::filesystem::path& file);
// Loads `file` if `accept` returns true for its contents, through the descriptor that they were
// read from. The table is null otherwise.
Plugin open_plugin_if(const std::filesystem::path& file,
                      const std::function<bool(std::span<const std::byte>)>& accept);
// Loads a shared object from memory. `image` is copied.
Plugin open_plugin_image(std::span<const std::byte> image);
// Wraps a plugin that is statically linked into this program.
Plugin open_linked_plugin(LithePluginQuery query);

// Returns lib/lithe/plugins in the installation that contains this code.
std::filesystem::path get_installed_plugin_directory();

}  // namespace lithe
