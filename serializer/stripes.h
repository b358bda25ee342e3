// SHA-256 of 16 equal stripes of a chunk. A single SHA-256 is one latency-bound dependency chain,
// and would dominate a signed artifact's load time. Independent stripes can be vectorized or
// interleaved.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "serializer/hashes.h"

namespace lithe {

inline constexpr std::size_t kStripeCount = 16;
inline constexpr std::size_t kSha256BlockBytes = 64;

using StripeDigests = std::array<Digest, kStripeCount>;
// The size of `stripes` is a multiple of kStripeCount * kSha256BlockBytes.
using StripeHasher = StripeDigests (*)(std::span<const std::byte> stripes);

// Returns the implementations that the host supports, fastest first. They produce equal digests.
std::vector<StripeHasher> list_stripe_hashers();

}  // namespace lithe
