// Chooses a codec for a chunk, and encodes it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "serializer/segment.h"

struct ZSTD_CCtx_s;

namespace lithe {

struct EncodedChunk {
  Codec codec = Codec::kRaw;
  std::vector<std::byte> stored;
};

// Not thread-safe.
class ChunkEncoder {
 public:
  // `search_level` is the zstd level for data with LZ matches. Most weights have none, so a high
  // level does not slow their encoding.
  explicit ChunkEncoder(int search_level);

  // The result is never larger than the input.
  EncodedChunk encode(std::span<const std::byte> bytes, std::size_t element_bytes);
  // Returns one zstd frame, compressed at `search_level`.
  std::vector<std::byte> compress(std::span<const std::byte> bytes);

 private:
  enum class Search : std::uint8_t { kNone, kQuick, kFull };

  std::vector<std::byte> compress_frame(std::span<const std::byte> bytes, Search search);
  std::vector<std::byte> compress_best_frame(std::span<const std::byte> bytes);
  template <std::size_t Width>
  std::vector<std::byte> encode_planes(std::span<const std::byte> bytes);

  int search_level_;
  std::shared_ptr<ZSTD_CCtx_s> context_;
};

}  // namespace lithe
