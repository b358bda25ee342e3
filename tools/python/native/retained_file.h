// Keeps a loaded artifact's file readable for pickling, even after it is unlinked or replaced.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "core/base/tensor.h"

namespace lithe::python {

// A mapping keeps the inode alive, and uses neither a file descriptor nor resident memory.
class RetainedFile {
 public:
  explicit RetainedFile(std::filesystem::path path);

  [[nodiscard]] std::size_t size_bytes() const { return mapping_.view.size(); }
  // Copies `size_bytes()` bytes. Fails if the file has been truncated or overwritten.
  void read(std::span<std::byte> destination) const;

 private:
  std::filesystem::path path_;
  Bytes mapping_;
  Bytes header_;
};

}  // namespace lithe::python
