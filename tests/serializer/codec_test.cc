// The chunk codecs and the hashes.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <set>

#include "core/base/error.h"
#include "serializer/chunk_decoder.h"
#include "serializer/chunk_encoder.h"
#include "serializer/keys.h"
#include "serializer/stripes.h"

namespace lithe {
namespace {

using Buffer = std::vector<std::byte>;

template <class T>
Buffer to_buffer(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

EncodedChunk round_trip(const Buffer& bytes, std::size_t element_bytes) {
  EncodedChunk encoded = ChunkEncoder(7).encode(bytes, element_bytes);
  Buffer decoded(bytes.size());
  Buffer scratch(bytes.size());
  ChunkDecoder(scratch).decode(encoded.codec, encoded.stored, decoded);
  EXPECT_TRUE(decoded == bytes);
  EXPECT_LE(encoded.stored.size(), bytes.size());
  return encoded;
}

// Normally distributed float32 weights, truncated to `mantissa_bits`.
Buffer generate_weights(int mantissa_bits) {
  std::mt19937 random(mantissa_bits);
  std::normal_distribution<float> normal(0, 0.05F);
  std::vector<std::uint32_t> values(1 << 16);
  for (std::uint32_t& value : values) {
    value = std::bit_cast<std::uint32_t>(normal(random)) & ~0U << (23 - mantissa_bits);
  }
  return to_buffer(values);
}

TEST(Codec, WeightsCompressToNearTheirEntropy) {
  for (const auto& [mantissa_bits, limit] : {std::pair{23, 0.84}, {10, 0.44}, {7, 0.34}}) {
    const Buffer bytes = generate_weights(mantissa_bits);
    const EncodedChunk encoded = round_trip(bytes, 4);
    EXPECT_EQ(encoded.codec, Codec::kPlanes4);
    EXPECT_LT(encoded.stored.size(), limit * bytes.size()) << mantissa_bits;
  }
}

TEST(Codec, RepeatedElementsSelectZstd) {
  const Buffer palette = generate_weights(23);
  std::mt19937 random(palette.size());
  Buffer bytes;
  while (bytes.size() < palette.size()) {
    const auto element = palette.begin() + random() % 16 * 4;
    bytes.insert(bytes.end(), element, element + 4);
  }
  const EncodedChunk encoded = round_trip(bytes, 4);
  EXPECT_EQ(encoded.codec, Codec::kZstd);
  EXPECT_LT(encoded.stored.size(), bytes.size() / 3);
}

TEST(Codec, NoiseIsStoredRaw) {
  std::vector<std::uint32_t> noise(4096);
  std::ranges::generate(noise, std::mt19937(noise.size()));
  for (const std::size_t width : {1, 2, 4, 8}) {
    EXPECT_EQ(round_trip(to_buffer(noise), width).codec, Codec::kRaw);
  }
}

// The byte planes transform each 16-bit word independently, so this covers every bit pattern.
TEST(Codec, PlanesRoundTripEvery16BitPattern) {
  for (const auto& [word_count, codec] :
       {std::pair{1, Codec::kPlanes2}, {2, Codec::kPlanes4}, {4, Codec::kPlanes8}}) {
    std::vector<std::uint16_t> values;
    for (int pattern = 0; pattern < 1 << 16; ++pattern) {
      for (int word = 0; word < word_count; ++word) values.push_back(pattern + word * 12345);
    }
    EXPECT_EQ(round_trip(to_buffer(values), 2 * word_count).codec, codec);
  }
}

TEST(Codec, ArbitraryBytesRoundTripAtEveryWidth) {
  EXPECT_TRUE(rc::check([](std::vector<std::int64_t> values, std::uint8_t blocks) {
    values.resize(values.size() + blocks % 2 * (256 - values.size() % 256));
    for (const std::size_t width : {1, 2, 4, 8}) round_trip(to_buffer(values), width);
  }));
}

TEST(Codec, SizeMismatchIsAnError) {
  const Buffer bytes = generate_weights(7);
  const Buffer stored = round_trip(bytes, 4).stored;
  Buffer decoded(bytes.size());
  Buffer scratch(bytes.size());
  ChunkDecoder decoder(scratch);
  for (const std::size_t size : {std::size_t{0}, std::size_t{15}, stored.size() - 1}) {
    EXPECT_THROW(decoder.decode(Codec::kPlanes4, std::span(stored).first(size), decoded), Error);
  }
  EXPECT_THROW(decoder.decode(Codec::kPlanes4, stored, std::span(decoded).subspan(64)), Error);
  for (const Codec other :
       {Codec::kRaw, Codec::kZstd, Codec::kPlanes2, Codec::kPlanes8, Codec{9}}) {
    EXPECT_THROW(decoder.decode(other, stored, decoded), Error);
  }
}

TEST(Hashes, EveryStripeHasherMatchesNettle) {
  const Buffer bytes = generate_weights(23);
  for (const StripeHasher hasher : list_stripe_hashers()) {
    for (const std::size_t stripe : {0, 64, 128, 4096 + 64}) {
      const std::span stripes = std::span(bytes).subspan(1, stripe * kStripeCount);
      const StripeDigests digests = hasher(stripes);
      for (std::size_t i = 0; i < kStripeCount; ++i) {
        EXPECT_EQ(digests[i], sha256(stripes.subspan(i * stripe, stripe)));
      }
    }
  }
}

TEST(Hashes, TheStripedDigestDependsOnEveryByteAndOnTheSize) {
  Buffer bytes(2100);
  std::set<Digest> digests;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    digests.insert(striped_sha256(std::span(bytes).first(i)));
    bytes[i] = std::byte{1};
    digests.insert(striped_sha256(bytes));
    bytes[i] = std::byte{0};
  }
  EXPECT_EQ(digests.size(), 2 * bytes.size());
}

TEST(Keys, MatchTheFirstVectorOfRfc8032) {
  const PrivateKey key = parse_private_key(
      "ed25519-private:9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60\r\n", "");
  EXPECT_EQ(to_text(derive_public_key(key)),
            "ed25519:d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a");
  EXPECT_EQ(fmt::format("{:02x}", fmt::join(std::span(sign(key, {}).data(), 8), "")),
            "e5564300c360ac72");
}

}  // namespace
}  // namespace lithe
