// Writes a .lithe file. The same executable and options always produce the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "core/base/executable.h"
#include "serializer/keys.h"

namespace lithe {

enum class Compression : std::uint8_t { kZstd, kNone };
enum class KernelPlacement : std::uint8_t { kEmbedded, kExternal };

struct WriteOptions {
  Compression compression = Compression::kZstd;
  // kExternal writes each library to a file next to the artifact, and so requires a path.
  KernelPlacement kernels = KernelPlacement::kEmbedded;
  std::optional<PrivateKey> key;  // without one, the artifact is unsigned
  std::function<void(std::size_t done, std::size_t total)> on_progress;
};

// Returns the path that KernelPlacement::kExternal writes the kernel library of `target` to.
std::filesystem::path get_kernel_file_path(const std::filesystem::path& artifact_path,
                                           std::string_view target);

// Streams to a temporary file that atomically replaces `path` when complete.
void write_artifact(const Executable& executable, const std::filesystem::path& path,
                    const WriteOptions& options);
Bytes serialize_artifact(const Executable& executable, const WriteOptions& options);

}  // namespace lithe
