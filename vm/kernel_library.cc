#include "vm/kernel_library.h"

#include "core/plugin_host/discovery.h"
#include "serializer/reader.h"

namespace lithe::vm {
namespace {

Plugin find_external(const KernelLibrary& library, const PluginSearch& search) {
  std::vector<std::filesystem::path> directories = get_plugin_directories(search.plugin_path);
  if (!search.artifact_directory.empty())
    directories.insert(directories.begin(), search.artifact_directory);
  const std::string suffix = fmt::format(".{}{}", library.target, kKernelFileSuffix);
  const auto has_expected_digest = [&](std::span<const std::byte> image) {
    return is_image_of(library, image);
  };
  std::string details;
  for (const std::filesystem::path& directory : directories) {
    details += fmt::format("\n  searched '{}'", directory.native());
    for (const std::filesystem::path& file : list_files(directory)) {
      if (!file.native().ends_with(suffix)) continue;
      try {
        Plugin plugin = open_plugin_if(file, has_expected_digest);
        if (plugin.table) return plugin;
        fail("SHA-256 mismatch: it is stale or belongs to another model");
      } catch (const Error& error) {
        details += fmt::format("\n    skipped '{}': {}", file.filename().native(), error.what());
      }
    }
  }
  fail(
      "it is external, and no file *{} matches; put the file that was compiled with the model next "
      "to it, or specify its directory with --plugin-path or LITHE_PLUGIN_PATH{}",
      suffix, details);
}

}  // namespace

Plugin open_kernel_library(const KernelLibrary& library, std::uint32_t kernel_count,
                           const PluginSearch& search) {
  try {
    Plugin plugin = library.external_sha256 ? find_external(library, search)
                                            : open_plugin_image(library.image.view);
    const LithePlugin& table = *plugin.table;
    if (table.name != library.identity || table.kernel_count != kernel_count) {
      fail("the library is '{}' with {} kernels, expected '{}' with {}", table.name,
           table.kernel_count, library.identity, kernel_count);
    }
    return plugin;
  } catch (const Error& error) {
    fail("cannot open the kernel library: {}", error.what());
  }
}

}  // namespace lithe::vm
