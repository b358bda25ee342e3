// The compiler's inputs.
#pragma once

#include <lithe/plugin.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/tensor.h"

namespace lithe {

struct ModelSource {
  enum class Format : std::uint8_t { kOnnx, kText };

  Format format = Format::kOnnx;
  // Identifies the model in error messages, and locates its external data. Empty for an in-memory
  // model.
  std::filesystem::path path;
  // The serialized model. If it is empty for kOnnx, the importer reads the file at `path`.
  Bytes contents;
  // If set, called with each external data file before it is read. May throw to reject the file.
  std::function<void(const std::filesystem::path& file)> on_external_data;
};

// Which floating-point rewrites are allowed. The names follow PyTorch's
// set_float32_matmul_precision.
enum class Precision : std::uint8_t {
  kHighest,  // float32 multiply-adds in any order; no Winograd and no fast-math rewrites
  kHigh,     // also those, where the precision analysis finds them harmless
};

struct CompileOptions {
  // Names from core/base/cpu.h, or "host". Empty means every target of the host's architecture.
  std::vector<std::string> targets;
  // Overrides the declared shapes, by input name. An absent extent stays dynamic.
  std::map<std::string, std::vector<std::optional<std::int64_t>>> shapes;
  Precision precision = Precision::kHigh;
  std::vector<std::filesystem::path> plugin_path;
  // The standard operators, which are linked into the runtime.
  LithePluginQuery standard_plugin = nullptr;
  // After the pass of this name, `on_print` receives the IR as text.
  std::string print_after;
  std::function<void(std::string_view text)> on_print;
  // Names of optimization passes to skip, for measuring or bisecting them.
  std::vector<std::string> disabled_passes;
  // Called from one thread at a time.
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> on_progress;
};

}  // namespace lithe
