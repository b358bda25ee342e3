#include "serializer/chunk_encoder.h"

#include <zstd.h>

#include <cstring>
#include <new>

#include "core/base/error.h"
#include "serializer/planes.h"

namespace lithe {
namespace {

// Decoding costs time at every load, so an encoding must save at least 1/32 of `baseline_size`.
bool is_profitable(std::size_t size, std::size_t baseline_size) {
  return size < baseline_size - baseline_size / 32;
}

}  // namespace

ChunkEncoder::ChunkEncoder(int search_level)
    : search_level_(search_level), context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
}

std::vector<std::byte> ChunkEncoder::compress_frame(std::span<const std::byte> bytes,
                                                    Search search) {
  ZSTD_CCtx* context = context_.get();
  ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
                         search == Search::kFull ? search_level_ : 1);
  // Accidental matches among a few common exponents cost more bits than Huffman-coded literals, and
  // decode more slowly. zstd cannot disable matching, but a 64-entry hash table finds almost none.
  if (search == Search::kNone) {
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, 6);
  }
  if (search == Search::kQuick) ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 4);
  std::vector<std::byte> result(ZSTD_compressBound(bytes.size()));
  const std::size_t size =
      ZSTD_compress2(context, result.data(), result.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) fail("cannot compress: {}", ZSTD_getErrorName(size));
  result.resize(size);
  return result;
}

std::vector<std::byte> ChunkEncoder::compress(std::span<const std::byte> bytes) {
  return compress_frame(bytes, Search::kFull);
}

// Runs the full match search only if the quick search finds profitable matches.
std::vector<std::byte> ChunkEncoder::compress_best_frame(std::span<const std::byte> bytes) {
  std::vector<std::byte> literal = compress_frame(bytes, Search::kNone);
  if (!is_profitable(compress_frame(bytes, Search::kQuick).size(), literal.size())) return literal;
  std::vector<std::byte> searched = compress_frame(bytes, Search::kFull);
  return searched.size() < literal.size() ? searched : literal;
}

template <std::size_t Width>
std::vector<std::byte> ChunkEncoder::encode_planes(std::span<const std::byte> bytes) {
  std::vector<std::byte> split(bytes.size());
  split_planes<Width>(bytes, split.data());
  const std::size_t count = bytes.size() / Width;
  std::vector<std::byte> stored(Width * sizeof(std::uint32_t));
  for (std::size_t index = 0; index < Width; ++index) {
    std::span<const std::byte> plane = std::span(split).subspan(index * count, count);
    const std::vector<std::byte> compressed = compress_best_frame(plane);
    if (is_profitable(compressed.size(), count)) plane = compressed;
    const auto size = static_cast<std::uint32_t>(plane.size());
    std::memcpy(&stored[index * sizeof size], &size, sizeof size);
    stored.append_range(plane);
  }
  return stored;
}

EncodedChunk ChunkEncoder::encode(std::span<const std::byte> bytes, std::size_t element_bytes) {
  EncodedChunk best;
  if (element_bytes == 1 || bytes.size() % (element_bytes * kPlaneBlockElements) != 0) {
    best = {Codec::kZstd, compress_best_frame(bytes)};
  } else {
    best = element_bytes == 2   ? EncodedChunk{Codec::kPlanes2, encode_planes<2>(bytes)}
           : element_bytes == 4 ? EncodedChunk{Codec::kPlanes4, encode_planes<4>(bytes)}
                                : EncodedChunk{Codec::kPlanes8, encode_planes<8>(bytes)};
    // Byte planes break up matches of entire elements, as in a Fourier basis or a clustered matrix.
    if (compress_frame(bytes, Search::kQuick).size() < best.stored.size()) {
      std::vector<std::byte> searched = compress_frame(bytes, Search::kFull);
      if (searched.size() < best.stored.size()) best = {Codec::kZstd, std::move(searched)};
    }
  }
  if (is_profitable(best.stored.size(), bytes.size())) return best;
  return {Codec::kRaw, {bytes.begin(), bytes.end()}};
}

}  // namespace lithe
