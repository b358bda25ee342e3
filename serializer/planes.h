// Byte planes. In trained weights only the exponent compresses, and only when it is separated from
// the other bits. Plane N contains byte N of every element, after the element's top 16 bits are
// rotated left by one, so that the last plane is exactly the exponent of a float32 or bfloat16.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace lithe {

// Writes `Width` contiguous planes to `planes`.
template <std::size_t Width>
void split_planes(std::span<const std::byte> elements, std::byte* planes) {
  const std::size_t count = elements.size() / Width;
  for (std::size_t i = 0; i < count; ++i) {
    std::array<std::uint16_t, Width / 2> words;
    std::memcpy(words.data(), &elements[i * Width], Width);
    words.back() = std::rotl(words.back(), 1);
#pragma GCC unroll 4
    for (std::size_t word = 0; word < words.size(); ++word) {
      planes[2 * word * count + i] = static_cast<std::byte>(words[word]);
      planes[(2 * word + 1) * count + i] = static_cast<std::byte>(words[word] >> 8);
    }
  }
}

namespace planes_detail {

// The SSE2 and NEON vector width, which already saturates memory bandwidth.
using Vector = std::uint8_t __attribute__((vector_size(16)));

// Interleaves the bytes of vector I with those of vector I + Width / 2. Doing so log2(Width) times
// transposes planes into elements.
template <std::size_t Width>
std::array<Vector, Width> shuffle(const std::array<Vector, Width>& in) {
  std::array<Vector, Width> out;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < Width / 2; ++i) {
    const Vector a = in[i];
    const Vector b = in[i + Width / 2];
    out[2 * i] =
        __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    out[2 * i + 1] =
        __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }
  return out;
}

}  // namespace planes_detail

// The byte-plane codecs require an element count that is a multiple of this.
inline constexpr std::size_t kPlaneBlockElements = sizeof(planes_detail::Vector);

template <std::size_t Width>
void join_planes(std::array<const std::byte*, Width> planes, std::span<std::byte> elements) {
  using planes_detail::Vector;
  for (std::size_t i = 0; i < elements.size() / Width; i += kPlaneBlockElements) {
    std::array<Vector, Width> bytes;
#pragma GCC unroll 8
    for (std::size_t plane = 0; plane < Width; ++plane) {
      std::memcpy(&bytes[plane], planes[plane] + i, sizeof(Vector));
    }
    const Vector low = bytes[Width - 2];
    const Vector high = bytes[Width - 1];
    bytes[Width - 2] = (low >> 1) | (high << 7);
    bytes[Width - 1] = (high >> 1) | (low << 7);
#pragma GCC unroll 3
    for (std::size_t step = 1; step < Width; step *= 2) bytes = planes_detail::shuffle(bytes);
#pragma GCC unroll 8
    for (std::size_t part = 0; part < Width; ++part) {
      std::memcpy(&elements[i * Width + part * sizeof(Vector)], &bytes[part], sizeof(Vector));
    }
  }
}

}  // namespace lithe
