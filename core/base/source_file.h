// Reads files that have no checksum and that another process may modify, such as models and tensor
// files. Unlike a mapping, a truncated or rewritten file causes an error, never SIGBUS or a mix of
// two versions.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "core/base/file.h"
#include "core/base/tensor.h"

namespace lithe {

// The state of a file when it was opened.
struct FileVersion {
  std::filesystem::path path;
  struct stat status;
};

// Fails if `version.path` has since been modified, replaced or removed.
void check_is_current(const FileVersion& version);

struct FileRange {
  std::uint64_t offset = 0;
  std::size_t size_bytes = 0;
};

class SourceFile {
 public:
  explicit SourceFile(const std::filesystem::path& path);

  [[nodiscard]] const FileVersion& version() const { return version_; }
  [[nodiscard]] std::uint64_t size_bytes() const { return version_.status.st_size; }

  // Reads each range into its own allocation, and then calls `check_unmodified`.
  [[nodiscard]] std::vector<Bytes> read(std::span<const FileRange> ranges) const;
  // Like `read`, for the first `max_bytes`, or the entire file if it is shorter.
  [[nodiscard]] Bytes read_prefix(std::size_t max_bytes) const;

  // For sequential reads from offset 0. The caller must call `check_unmodified` after the last.
  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  // Fails if the file has been written since it was opened. Replacing its path is no modification.
  void check_unmodified() const;

 private:
  InputFile file_;
  FileVersion version_;
};

inline Bytes read_source_file(const std::filesystem::path& path) {
  return SourceFile(path).read_prefix(SIZE_MAX);
}

}  // namespace lithe
