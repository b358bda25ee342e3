// The algorithm and its names are those of FIPS 180-4.
#include "serializer/stripes.h"

#include <cstdint>
#include <cstring>

#include "core/base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace lithe {
namespace {

StripeDigests hash_sequentially(std::span<const std::byte> stripes) {
  const std::size_t size = stripes.size() / kStripeCount;
  StripeDigests digests;
  for (std::size_t i = 0; i < kStripeCount; ++i)
    digests[i] = sha256(stripes.subspan(i * size, size));
  return digests;
}

#if defined(__x86_64__)

// The first 32 bits of the fractions of the roots of the first primes.
template <std::size_t Count>
consteval std::array<std::uint32_t, Count> compute_root_fractions(int degree) {
  std::array<std::uint32_t, Count> fractions{};
  std::size_t found = 0;
  for (unsigned number = 2; found < Count; ++number) {
    unsigned divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor != number) continue;
    __uint128_t root = 0;
    for (__uint128_t bit = 1ULL << 36; bit != 0; bit /= 2) {
      const __uint128_t next = root + bit;
      if (next * next * (degree == 3 ? next : 1) <= __uint128_t{number} << (32 * degree))
        root = next;
    }
    fractions[found++] = static_cast<std::uint32_t>(root);
  }
  return fractions;
}

constexpr auto kInitialState = compute_root_fractions<8>(2);
alignas(16) constexpr auto kRoundConstants = compute_root_fractions<64>(3);

// Addresses each stripe's message blocks, followed by the padding block that all stripes share.
class Blocks {
 public:
  explicit Blocks(std::span<const std::byte> stripes)
      : data_(stripes.data()), stripe_bytes_(stripes.size() / kStripeCount) {
    const std::uint64_t bits = __builtin_bswap64(stripe_bytes_ * 8);
    std::memcpy(&padding_[kSha256BlockBytes - sizeof bits], &bits, sizeof bits);
  }

  [[nodiscard]] std::size_t count() const { return stripe_bytes_ / kSha256BlockBytes + 1; }
  [[nodiscard]] const std::byte* at(std::size_t stripe, std::size_t block) const {
    const std::size_t offset = block * kSha256BlockBytes;
    return offset == stripe_bytes_ ? padding_.data() : data_ + stripe * stripe_bytes_ + offset;
  }

 private:
  const std::byte* data_;
  std::size_t stripe_bytes_;
  std::array<std::byte, kSha256BlockBytes> padding_{std::byte{0x80}};
};

void set_word(Digest& digest, std::size_t index, std::uint32_t word) {
  word = __builtin_bswap32(word);
  std::memcpy(&digest[index * sizeof word], &word, sizeof word);
}

// One word of each stripe.
using Lanes = std::uint32_t __attribute__((vector_size(kStripeCount * 4)));
#define LITHE_AVX512 __attribute__((target("avx512f")))

LITHE_AVX512 Lanes rotate(Lanes x, int bits) { return x >> bits | x << (32 - bits); }

// An optimization barrier against reassociation, which would put every term of a sum on a round's
// critical path.
LITHE_AVX512 Lanes prevent_reassociation(Lanes x) {
  asm("" : "+v"(x));
  return x;
}

// Transposes 16x16 words with four perfect shuffles: from one block per stripe to one vector per
// word.
LITHE_AVX512 inline void transpose(Lanes (&rows)[16]) {
#pragma GCC unroll 4
  for (int step = 0; step < 4; ++step) {
    Lanes out[16];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      out[2 * i] = __builtin_shufflevector(rows[i], rows[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                           5, 21, 6, 22, 7, 23);
      out[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 8], 8, 24, 9, 25, 10, 26, 11, 27,
                                               12, 28, 13, 29, 14, 30, 15, 31);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) rows[i] = out[i];
  }
}

// The truth tables are those of the three operands as 0xf0, 0xcc and 0xaa.
enum class Logic : std::uint8_t { kParity = 0x96, kChoose = 0xca, kMajority = 0xe8 };

template <Logic Table>
LITHE_AVX512 Lanes combine(Lanes x, Lanes y, Lanes z) {
  return reinterpret_cast<Lanes>(
      _mm512_ternarylogic_epi32(reinterpret_cast<__m512i>(x), reinterpret_cast<__m512i>(y),
                                reinterpret_cast<__m512i>(z), static_cast<int>(Table)));
}

LITHE_AVX512 StripeDigests hash_with_avx512(std::span<const std::byte> stripes) {
  using enum Logic;
  const Blocks blocks(stripes);
  Lanes state[8];
  for (int i = 0; i < 8; ++i) state[i] = Lanes{} + kInitialState[i];
  for (std::size_t block = 0; block < blocks.count(); ++block) {
    Lanes w[16];
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      Lanes row;
      std::memcpy(&row, blocks.at(i, block), sizeof row);
      w[i] = combine<kChoose>(Lanes{} + 0xff00ff00, rotate(row, 8), rotate(row, 24));  // big-endian
    }
    transpose(w);
    auto [a, b, c, d, e, f, g, h] = state;
#pragma GCC unroll 64
    for (int t = 0; t < 64; ++t) {
      if (t >= 16) {
        const Lanes x = w[(t - 15) % 16];
        const Lanes y = w[(t - 2) % 16];
        w[t % 16] += combine<kParity>(rotate(x, 7), rotate(x, 18), x >> 3) + w[(t - 7) % 16] +
                     combine<kParity>(rotate(y, 17), rotate(y, 19), y >> 10);
      }
      const Lanes precomputed =
          prevent_reassociation(h + prevent_reassociation(kRoundConstants[t] + w[t % 16]));
      const Lanes t1 =
          prevent_reassociation(prevent_reassociation(precomputed + combine<kChoose>(e, f, g)) +
                                combine<kParity>(rotate(e, 6), rotate(e, 11), rotate(e, 25)));
      const Lanes t2 = combine<kParity>(rotate(a, 2), rotate(a, 13), rotate(a, 22)) +
                       combine<kMajority>(a, b, c);
      h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + prevent_reassociation(t2);
    }
    const Lanes working_variables[8] = {a, b, c, d, e, f, g, h};
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) state[i] += working_variables[i];
  }
  StripeDigests digests;
  for (std::size_t stripe = 0; stripe < kStripeCount; ++stripe) {
    for (int i = 0; i < 8; ++i) set_word(digests[stripe], i, state[i][stripe]);
  }
  return digests;
}

// The SHA instructions keep a state as two vectors, with A and C in their highest lanes.
struct ShaNiState {
  __m128i abef;
  __m128i cdgh;
};

// The latency of SHA256RNDS2 is twice its issue interval, so two stripes are interleaved for free.
__attribute__((target("sha,ssse3"))) StripeDigests
hash_with_sha_ni(std::span<const std::byte> stripes) {
  const Blocks blocks(stripes);
  const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
  const auto& s = kInitialState;
  const ShaNiState initial{_mm_set_epi32(s[0], s[1], s[4], s[5]),
                           _mm_set_epi32(s[2], s[3], s[6], s[7])};
  StripeDigests digests;
  for (std::size_t first = 0; first < kStripeCount; first += 2) {
    ShaNiState state[2] = {initial, initial};
    for (std::size_t block = 0; block < blocks.count(); ++block) {
      ShaNiState work[2] = {state[0], state[1]};
      __m128i words[2][4];
#pragma GCC unroll 32
      for (int step = 0; step < 32; ++step) {
        const int quad = step / 2;  // four rounds, alternating between the two stripes
        auto& [abef, cdgh] = work[step % 2];
        __m128i* w = words[step % 2];
        if (quad < 4) {
          const auto* data = reinterpret_cast<const __m128i*>(blocks.at(first + step % 2, block));
          w[quad] = _mm_shuffle_epi8(_mm_loadu_si128(data + quad), big_endian);
        } else {
          const __m128i sum =
              _mm_add_epi32(_mm_sha256msg1_epu32(w[quad % 4], w[(quad + 1) % 4]),
                            _mm_alignr_epi8(w[(quad + 3) % 4], w[(quad + 2) % 4], 4));
          w[quad % 4] = _mm_sha256msg2_epu32(sum, w[(quad + 3) % 4]);
        }
        const __m128i input = _mm_add_epi32(
            w[quad % 4], reinterpret_cast<const __m128i*>(kRoundConstants.data())[quad]);
        cdgh = _mm_sha256rnds2_epu32(cdgh, abef, input);
        abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(input, 8));
      }
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        state[i] = {_mm_add_epi32(state[i].abef, work[i].abef),
                    _mm_add_epi32(state[i].cdgh, work[i].cdgh)};
      }
    }
    constexpr std::array kWordOfLane{5, 4, 1, 0, 7, 6, 3, 2};
    std::uint32_t lanes[2][8];
    std::memcpy(lanes, state, sizeof lanes);
    for (int i = 0; i < 16; ++i)
      set_word(digests[first + i / 8], kWordOfLane[i % 8], lanes[i / 8][i % 8]);
  }
  return digests;
}

#endif

}  // namespace

std::vector<StripeHasher> list_stripe_hashers() {
  std::vector<StripeHasher> hashers;
#if defined(__x86_64__)
  if (host_supports("x86-64-v4")) hashers.push_back(hash_with_avx512);
  if (__builtin_cpu_supports("sha")) hashers.push_back(hash_with_sha_ni);
#endif
  hashers.push_back(hash_sequentially);
  return hashers;
}

}  // namespace lithe
