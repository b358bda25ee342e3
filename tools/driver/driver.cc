#include "tools/driver/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/base/cpu.h"
#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/source_file.h"
#include "core/plugin_host/library.h"
#include "core/plugin_host/loader_lock.h"
#include "plugins/standard/standard.h"
#include "serializer/reader.h"
#include "serializer/trust.h"
#include "tools/driver/overwrite_guard.h"
#include "tools/driver/plugin_embedding.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

// The library is never closed: an Executable's deleters point into it.
decltype(&lithe_compile_model) load_compiler() {
  // A dynamic initializer would have a guard, which a child forked during dlopen inherits locked.
  static constinit void* function = nullptr;
  const std::unique_lock lock = lock_loader();
  if (function == nullptr) {
    void* library = dlopen(get_compiler_library_path().c_str(), RTLD_LAZY | RTLD_LOCAL);
    function = library == nullptr ? nullptr : dlsym(library, "lithe_compile_model");
    if (function == nullptr) fail("cannot open the compiler: {}", dlerror());
  }
  return reinterpret_cast<decltype(&lithe_compile_model)>(function);
}

bool is_artifact_file(const fs::path& path) {
  const InputFile file(path);
  std::array<std::byte, 64> buffer{};
  const std::span prefix(buffer.data(), std::min(buffer.size(), file.size_bytes()));
  file.read(0, prefix);
  return is_artifact(prefix);
}

[[noreturn]] void fail_already_compiled(std::string_view name) {
  fail("{} is already a compiled artifact; use `lithe repack` to change its compression", name);
}

Executable compile(const ModelSource& source, const BuildOptions& options) {
  if (is_artifact(source.contents.view)) fail_already_compiled("the model");
  const auto compile_model = load_compiler();
  CompileOptions compile_options = options.compile;
  compile_options.standard_plugin = query_standard_plugin;
  Executable executable;
  compile_model(source, compile_options, executable);
  if (options.embed_plugins) {
    const std::vector plugins = find_required_plugins(executable, options.compile.plugin_path);
    executable.plugins = read_plugin_builds(plugins, options.compile);
  }
  return executable;
}

// Every file that writing `artifact` may replace.
std::vector<fs::path> list_outputs(const fs::path& artifact, KernelPlacement kernels) {
  std::vector<fs::path> outputs{artifact};
  if (kernels == KernelPlacement::kExternal) {
    for (const std::string_view target : kTargetNames) {
      outputs.push_back(get_kernel_file_path(artifact, target));
    }
  }
  return outputs;
}

WriteOptions make_write_options(const BuildOptions& options, Signing signing) {
  WriteOptions result{.compression = options.compression, .kernels = options.kernels};
  if (signing == Signing::kSigned) result.key = load_signing_key(options.key_file);
  if (options.compile.on_progress) {
    result.on_progress = std::bind_front(options.compile.on_progress, "writing");
  }
  return result;
}

}  // namespace

PrivateKey load_signing_key(const fs::path& key_file) {
  return key_file.empty() ? load_own_key() : read_private_key(key_file);
}

bool has_extension(const fs::path& path, std::string_view extension) {
  const auto to_lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(path.extension().native(), extension, {}, to_lower);
}

ModelSource open_model(const fs::path& path) {
  if (is_artifact_file(path)) fail_already_compiled(fmt::format("'{}'", path.native()));
  if (!has_extension(path, ".lir")) return {.format = ModelSource::Format::kOnnx, .path = path};
  return {.format = ModelSource::Format::kText, .path = path, .contents = read_source_file(path)};
}

bool needs_compiling(const fs::path& path) {
  return !has_extension(path, ".lithe") && !is_artifact_file(path);
}

void compile_to_file(const ModelSource& source, const fs::path& output,
                     const BuildOptions& options) {
  // Report an unwritable output or a missing key before compiling.
  static_cast<void>(AtomicFile(output));
  const WriteOptions write_options = make_write_options(options, Signing::kSigned);

  const OverwriteGuard guard(list_outputs(output, options.kernels));
  guard.check_input("the signing key", options.key_file);
  guard.check_plugins(options.compile.plugin_path);
  const Executable executable = compile(guard.guard_source(source), options);
  // check_plugins exempts kernel files by name, which an operator plugin could also have.
  for (const RequiredPlugin& plugin :
       find_required_plugins(executable, options.compile.plugin_path)) {
    guard.check_input("a plugin", plugin.file);
  }
  write_artifact(executable, output, write_options);
}

Bytes compile_to_memory(const ModelSource& source, const BuildOptions& options, Signing signing) {
  const WriteOptions write_options = make_write_options(options, signing);
  return serialize_artifact(compile(source, options), write_options);
}

std::vector<std::optional<std::int64_t>> parse_shape(std::string_view text) {
  std::vector<std::optional<std::int64_t>> shape;
  if (text == "scalar") return shape;
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view item = text.substr(start, text.find('x', start) - start);
    start += item.size() + 1;
    std::optional<std::int64_t>& extent = shape.emplace_back();
    if (item == "?") continue;
    const auto [end, error] = std::from_chars(item.begin(), item.end(), extent.emplace());
    if (error != std::errc() || end != item.end() || *extent < 0 || *extent > kMaxExtent ||
        shape.size() > kMaxRank) {
      fail("shape is '{}', expected extents such as 1x3x224x224 or ?x576, or scalar", text);
    }
  }
  return shape;
}

Precision parse_precision(std::string_view text) {
  if (text == "highest") return Precision::kHighest;
  if (text == "high") return Precision::kHigh;
  fail("precision is '{}', expected highest or high", text);
}

Compression parse_compression(std::string_view text) {
  if (text == "zstd") return Compression::kZstd;
  if (text == "none") return Compression::kNone;
  fail("compression is '{}', expected zstd or none", text);
}

KernelPlacement parse_kernel_placement(std::string_view text) {
  if (text == "embedded") return KernelPlacement::kEmbedded;
  if (text == "external") return KernelPlacement::kExternal;
  fail("kernels is '{}', expected embedded or external", text);
}

fs::path get_compiler_library_path() {
  fs::path path =
      get_installed_plugin_directory().parent_path().parent_path() / "liblithe_compiler.so";
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    fail("this installation of Lithe has no compiler: '{}' does not exist", path.native());
  }
  return path;
}

}  // namespace lithe
