// The format's two hashes: a fast checksum that detects corruption, and a digest that detects
// tampering.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace lithe {

using Digest = std::array<std::uint8_t, 32>;

std::uint64_t xxh3(std::span<const std::byte> bytes);
Digest sha256(std::span<const std::byte> bytes);
// Splits `bytes` into 16 equal stripes, whose size is the largest possible multiple of 64. Returns
// the SHA-256 of the stripes' SHA-256 digests followed by the remaining bytes.
Digest striped_sha256(std::span<const std::byte> bytes);

}  // namespace lithe
