// Decodes chunks.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "serializer/segment.h"

struct ZSTD_DCtx_s;

namespace lithe {

// Not thread-safe.
class ChunkDecoder {
 public:
  // `scratch` must be at least the decoded size of any byte-plane chunk.
  explicit ChunkDecoder(std::span<std::byte> scratch = {});

  // Throws unless `stored` decodes to exactly `destination.size()` bytes.
  void decode(Codec codec, std::span<const std::byte> stored, std::span<std::byte> destination);

 private:
  void decompress(std::span<const std::byte> frame, std::span<std::byte> destination);
  template <std::size_t Width>
  void decode_planes(std::span<const std::byte> stored, std::span<std::byte> destination);

  std::shared_ptr<ZSTD_DCtx_s> context_;
  std::span<std::byte> scratch_;
};

}  // namespace lithe
