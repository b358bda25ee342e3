#include "tools/driver/overwrite_guard.h"

#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/plugin_host/discovery.h"
#include "serializer/reader.h"
#include "serializer/trust.h"
#include "tools/driver/driver.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

bool is_kernel_file(const fs::path& file) { return file.native().ends_with(kKernelFileSuffix); }

}  // namespace

OverwriteGuard::OverwriteGuard(std::vector<fs::path> outputs)
    : existing_outputs_(std::move(outputs)) {
  std::error_code ignored;
  std::erase_if(existing_outputs_,
                [&](const fs::path& output) { return !fs::is_regular_file(output, ignored); });
  if (existing_outputs_.empty()) return;
  check_input("the running program", "/proc/self/exe");
  if (const std::optional<fs::path> settings = find_settings_directory()) {
    check_input("the signing key", *settings / "signing-key");
    for (const fs::path& file : list_files(*settings / "trusted")) {
      check_input("a trusted key", file);
    }
  }
}

void OverwriteGuard::check_input(std::string_view description, const fs::path& input) const {
  for (const fs::path& output : existing_outputs_) {
    if (std::error_code ignored; fs::equivalent(input, output, ignored)) {
      fail("output '{}' would overwrite {} ('{}'); choose another output path", output.native(),
           description, input.native());
    }
  }
}

ModelSource OverwriteGuard::guard_source(ModelSource source) const {
  check_input("the model itself", source.path);
  check_input("the compiler library", get_compiler_library_path());
  source.on_external_data = [this](const fs::path& file) {
    check_input("the model's external data", file);
  };
  return source;
}

void OverwriteGuard::check_plugins(std::span<const fs::path> plugin_path) const {
  if (existing_outputs_.empty()) return;
  for (const fs::path& directory : get_plugin_directories(plugin_path)) {
    for (const fs::path& file : list_files(directory)) {
      if (has_extension(file, ".so") && !is_kernel_file(file)) check_input("a plugin", file);
    }
  }
}

void OverwriteGuard::check_kernel_files(const fs::path& artifact,
                                        std::span<const fs::path> plugin_path) const {
  if (existing_outputs_.empty()) return;
  std::error_code ignored;
  std::vector<fs::path> directories = get_plugin_directories(plugin_path);
  directories.push_back(fs::absolute(artifact, ignored).parent_path());
  directories.push_back(fs::canonical(artifact, ignored).parent_path());
  for (const fs::path& directory : directories) {
    for (const fs::path& file : list_files(directory)) {
      if (is_kernel_file(file)) check_input("an external kernel file", file);
    }
  }
}

}  // namespace lithe
