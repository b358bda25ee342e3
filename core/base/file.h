// Reading, mapping and atomically replacing files. Errors contain the path and the errno text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "core/base/tensor.h"

namespace lithe {

// Throws "cannot ACTION 'PATH': " followed by the errno text.
[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path);

// A regular file, open for reading. Thread-safe.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] std::uint64_t size_bytes() const { return size_bytes_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  // Reads exactly `destination.size()` bytes, or throws.
  void read(std::uint64_t offset, std::span<std::byte> destination) const;
  // Returns a read-only shared mapping, which outlives this object. Reading it raises SIGBUS if the
  // file has been truncated.
  [[nodiscard]] Bytes map() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  std::uint64_t size_bytes_ = 0;
};

inline Bytes map_file(const std::filesystem::path& path) { return InputFile(path).map(); }

// Returns a copy of the file's contents, which later changes to the file do not affect.
Bytes read_file(const std::filesystem::path& path);

// A file that atomically replaces its path on `commit`. It is unnamed until then, so an error or a
// kill leaves the previous file intact and no temporary file behind.
class AtomicFile {
 public:
  enum class Access : std::uint8_t { kDefault, kOwner };

  explicit AtomicFile(const std::filesystem::path& path, Access access = Access::kDefault);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  // Calls fsync, so that write errors surface before `commit`.
  void flush();
  void commit();
  // Commits only if the path does not exist.
  void commit_if_absent();

 private:
  void link_temporary_path();

  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  int descriptor_ = -1;
};

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace lithe
