#include "serializer/hashes.h"

#include <nettle/sha2.h>
#include <xxhash.h>
#if defined(__x86_64__)
#include <xxh_x86dispatch.h>  // makes XXH3 use the widest vectors that the CPU has
#endif

#include <algorithm>
#include <cstring>

#include "serializer/stripes.h"

namespace lithe {

std::uint64_t xxh3(std::span<const std::byte> bytes) {
  const std::uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
#if defined(__x86_64__)
  // XXH3 leaves the upper halves of the YMM registers dirty, which makes subsequent SSE code 3x
  // slower.
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper");
#endif
  return hash;
}

Digest sha256(std::span<const std::byte> bytes) {
  sha256_ctx context;
  sha256_init(&context);
  sha256_update(&context, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  Digest digest;
  sha256_digest(&context, digest.size(), digest.data());
  return digest;
}

Digest striped_sha256(std::span<const std::byte> bytes) {
  constexpr std::size_t kRowBytes = kStripeCount * kSha256BlockBytes;
  const std::span tail = bytes.last(bytes.size() % kRowBytes);
  const StripeDigests digests =
      list_stripe_hashers().front()(bytes.first(bytes.size() - tail.size()));
  std::array<std::byte, sizeof digests + kRowBytes> message;
  std::memcpy(message.data(), digests.data(), sizeof digests);
  std::ranges::copy(tail, &message[sizeof digests]);
  return sha256(std::span(message).first(sizeof digests + tail.size()));
}

}  // namespace lithe
