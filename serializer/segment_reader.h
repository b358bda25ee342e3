// Verifies and decodes an artifact's segments in parallel.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "core/base/file.h"
#include "serializer/chunk_decoder.h"
#include "serializer/reader.h"
#include "serializer/segment.h"

namespace lithe {

// An artifact's bytes, in a file or in memory. `read` copies them, so that they cannot change
// between verification and use.
class StoredBytes {
 public:
  explicit StoredBytes(const ArtifactSource& source);

  [[nodiscard]] std::uint64_t size_bytes() const;
  void read(std::uint64_t offset, std::span<std::byte> destination) const;
  // Both are empty for an in-memory artifact.
  [[nodiscard]] const std::optional<InputFile>& file() const { return file_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::optional<InputFile> file_;
  std::span<const std::byte> memory_;
};

enum class Check : std::uint8_t { kChecksum, kDigest, kBoth };

// Throws on a hash mismatch. The message distinguishes corruption from tampering.
void verify_bytes(std::span<const std::byte> bytes, std::uint64_t file_offset,
                  std::uint64_t checksum, const Digest& digest, Check check);

// Queues segments, which must lie within the artifact, and reads them all in one parallel job.
class SegmentReader {
 public:
  SegmentReader(const StoredBytes& source, Check check) : source_(source), check_(check) {}

  // Returns aligned memory, which contains the decoded bytes after `finish`.
  Bytes decode(const Segment& segment);
  // Verifies a segment of raw chunks in place. `mapping` is the entire file.
  void verify_mapped(const Segment& segment, std::span<const std::byte> mapping);
  // Verifies and decodes a segment, and discards the result.
  void decode_and_discard(const Segment& segment);
  // Verifies an unused segment without decoding it.
  void verify_only(const Segment& segment);

  void finish(int threads);

 private:
  enum class Action : std::uint8_t { kDecode, kVerifyMapped, kDecodeAndDiscard, kVerifyOnly };

  struct Task {
    const Chunk* chunk;
    Action action;
    std::uint64_t file_offset;
    std::byte* destination;  // for kDecode
  };

  // Per-thread state. Its buffers stay in the core's private cache.
  struct Workspace {
    ChunkDecoder decoder;
    std::span<std::byte> discarded;
    std::span<std::byte> stored;
  };

  void add_tasks(const Segment& segment, Action action, std::byte* destination);
  void run_task(const Task& task, Workspace& workspace) const;
  void run_range(std::int64_t begin, std::int64_t end, std::byte* scratch) const;

  const StoredBytes& source_;
  Check check_;
  std::span<const std::byte> mapping_;
  std::vector<Allocation> destinations_;  // callers may drop their references before `finish`
  std::vector<Task> tasks_;
  std::uint64_t total_bytes_ = 0;
  // The sizes of a workspace's buffers: the maximum over all tasks.
  std::size_t planes_bytes_ = 0;
  std::size_t discarded_bytes_ = 0;
  std::size_t stored_bytes_ = 0;
  mutable std::atomic<bool> failed_ = false;
  mutable std::exception_ptr failure_;
};

}  // namespace lithe
