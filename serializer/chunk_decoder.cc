#include "serializer/chunk_decoder.h"

#include <zstd.h>

#include <algorithm>
#include <new>

#include "core/base/error.h"
#include "serializer/planes.h"

namespace lithe {
namespace {

void check_size(bool condition) {
  if (!condition) fail("is malformed: a chunk does not decode to its declared decoded_bytes");
}

}  // namespace

ChunkDecoder::ChunkDecoder(std::span<std::byte> scratch)
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), scratch_(scratch) {
  if (!context_) throw std::bad_alloc();
}

void ChunkDecoder::decompress(std::span<const std::byte> frame, std::span<std::byte> destination) {
  check_size(ZSTD_decompressDCtx(context_.get(), destination.data(), destination.size(),
                                 frame.data(), frame.size()) == destination.size());
}

template <std::size_t Width>
void ChunkDecoder::decode_planes(std::span<const std::byte> stored,
                                 std::span<std::byte> destination) {
  std::array<std::uint32_t, Width> sizes;
  check_size(stored.size() >= sizeof sizes &&
             destination.size() % (Width * kPlaneBlockElements) == 0);
  std::memcpy(sizes.data(), stored.data(), sizeof sizes);
  stored = stored.subspan(sizeof sizes);

  const std::size_t count = destination.size() / Width;
  std::span<std::byte> free_scratch = scratch_;
  std::array<const std::byte*, Width> planes;
  for (std::size_t index = 0; index < Width; ++index) {
    check_size(sizes[index] <= stored.size());
    planes[index] = stored.data();
    if (sizes[index] != count) {
      decompress(stored.first(sizes[index]), free_scratch.first(count));
      planes[index] = free_scratch.data();
      free_scratch = free_scratch.subspan(count);
    }
    stored = stored.subspan(sizes[index]);
  }
  check_size(stored.empty());
  join_planes(planes, destination);
}

void ChunkDecoder::decode(Codec codec, std::span<const std::byte> stored,
                          std::span<std::byte> destination) {
  switch (codec) {
    case Codec::kRaw:
      check_size(stored.size() == destination.size());
      if (stored.data() != destination.data()) std::ranges::copy(stored, destination.begin());
      return;
    case Codec::kZstd:
      return decompress(stored, destination);
    case Codec::kPlanes2:
      return decode_planes<2>(stored, destination);
    case Codec::kPlanes4:
      return decode_planes<4>(stored, destination);
    case Codec::kPlanes8:
      return decode_planes<8>(stored, destination);
  }
  fail("is malformed: a chunk has unknown codec {}", static_cast<int>(codec));
}

}  // namespace lithe
