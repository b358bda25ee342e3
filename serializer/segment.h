// The location and encoding of an artifact's bulk data, as specified in schema/program.fbs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/tensor.h"
#include "serializer/hashes.h"

namespace lithe {

inline constexpr std::size_t kMaxChunkBytes = 1 << 20;

inline std::uint64_t round_up_to_alignment(std::uint64_t size_bytes) {
  return (size_bytes + kAlignmentBytes - 1) / kAlignmentBytes * kAlignmentBytes;
}

enum class Codec : std::uint8_t { kRaw, kZstd, kPlanes2, kPlanes4, kPlanes8 };

struct Chunk {
  std::uint64_t checksum = 0;
  Digest digest{};
  std::uint32_t stored_bytes = 0;
  std::uint32_t decoded_bytes = 0;
  Codec codec = Codec::kRaw;
};

struct Segment {
  std::uint64_t file_offset = 0;
  std::vector<Chunk> chunks;

  [[nodiscard]] std::uint64_t stored_bytes() const { return sum_field(&Chunk::stored_bytes); }
  [[nodiscard]] std::uint64_t decoded_bytes() const { return sum_field(&Chunk::decoded_bytes); }

  [[nodiscard]] std::uint64_t sum_field(std::uint32_t Chunk::* size) const {
    std::uint64_t sum = 0;
    for (const Chunk& chunk : chunks) sum += chunk.*size;
    return sum;
  }
};

// In file order. The vectors are parallel to those of the Executable. An external library's segment
// is empty.
struct Segments {
  Segment weights;
  std::vector<Segment> kernel_libraries;
  std::vector<Segment> plugins;
};

}  // namespace lithe
