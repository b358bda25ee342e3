#include "serializer/mapped_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace lithe {
namespace {

std::int64_t get_ctime_ns(const struct stat& status) {
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

}  // namespace

MappedWeights::MappedWeights(const InputFile& file, const std::filesystem::path& path,
                             const Header& header, Segment weights, Check check)
    : path_(std::filesystem::absolute(path)),
      header_(header),
      weights_(std::move(weights)),
      check_(check),
      mapping_(file.map()),
      guard_(mapping_.view) {
  if (fstat(file.descriptor(), &status_) != 0) fail_with_errno("stat", path_);
  verified_ctime_ns_ = get_ctime_ns(status_);
  file.read(header.program_offset, program_prefix_);
}

void MappedWeights::check_before_use() const {
  // Through the program's digest, the header identifies every byte of the artifact.
  if (!is_modified_ && std::memcmp(bytes().data(), &header_, sizeof header_) == 0 &&
      std::ranges::equal(bytes().subspan(header_.program_offset, program_prefix_.size()),
                         program_prefix_)) {
    return;
  }
  is_modified_ = true;
  fail(
      "'{}' was truncated or overwritten while its weights were mapped; load it again. To update "
      "a file that is in use, rename a new file over it",
      path_.native());
}

void MappedWeights::check_after_use() const {
  struct stat status{};
  // If the path names another file now, the mapped one was renamed over or removed, which is safe.
  const bool is_same_file = stat(path_.c_str(), &status) == 0 && status.st_dev == status_.st_dev &&
                            status.st_ino == status_.st_ino;
  if (is_same_file && get_ctime_ns(status) != verified_ctime_ns_) {
    if (!has_valid_hashes()) is_modified_ = true;
    verified_ctime_ns_ = get_ctime_ns(status);
  }
  check_before_use();
}

bool MappedWeights::has_valid_hashes() const {
  std::span<const std::byte> remaining = bytes().subspan(weights_.file_offset);
  for (const Chunk& chunk : weights_.chunks) {
    const std::span<const std::byte> stored = remaining.first(chunk.stored_bytes);
    const bool is_valid = check_ == Check::kChecksum ? xxh3(stored) == chunk.checksum
                                                     : striped_sha256(stored) == chunk.digest;
    if (!is_valid) return false;
    remaining = remaining.subspan(stored.size());
  }
  return true;
}

}  // namespace lithe
