// The weights of an uncompressed artifact, mapped from its file. Another process can truncate or
// overwrite that file at any time, which must fail a run instead of changing its result.
#pragma once

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <span>

#include "core/base/file.h"
#include "serializer/header.h"
#include "serializer/segment_reader.h"
#include "serializer/sigbus_guard.h"

namespace lithe {

// Thread-safe. It holds no file descriptor. Once a check has thrown, all later ones do.
class MappedWeights {
 public:
  // `header` must have been read from `file`. The caller verifies `weights` after this returns.
  MappedWeights(const InputFile& file, const std::filesystem::path& path, const Header& header,
                Segment weights, Check check);

  // The entire file.
  [[nodiscard]] std::span<const std::byte> bytes() const { return mapping_.view; }

  // Throws if the file was truncated or now contains another artifact. Makes no system call.
  void check_before_use() const;
  // Also detects any other write, by verifying the weights again if the file's ctime has changed.
  void check_after_use() const;

 private:
  [[nodiscard]] bool has_valid_hashes() const;

  std::filesystem::path path_;
  Header header_;
  Segment weights_;
  Check check_;
  Bytes mapping_;
  SigbusGuard guard_;
  struct stat status_{};
  // The program follows the weights and never starts with zeros, so a truncation changes this.
  std::array<std::byte, 8> program_prefix_{};
  mutable std::atomic<std::int64_t> verified_ctime_ns_ = 0;
  mutable std::atomic<bool> is_modified_ = false;
};

}  // namespace lithe
