// The fixed header at the start of an artifact.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/base/tensor.h"
#include "serializer/hashes.h"
#include "serializer/keys.h"

namespace lithe {

inline constexpr std::uint32_t kFormatVersion = 1;
// A non-ASCII first byte and a trailing CRLF detect transfers in text mode.
inline constexpr std::array<char, 8> kMagic{'\x89', 'L', 'I', 'T', 'H', 'E', '\r', '\n'};
// A graph of a million nodes needs about a quarter of this.
inline constexpr std::uint64_t kMaxProgramBytes = 256 << 20;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kFormatVersion;
  std::uint32_t compressed = 0;  // 1: the program is a zstd frame. 0: it and every chunk are raw.
  std::uint64_t program_offset = 0;
  std::uint64_t program_stored_bytes = 0;  // the program ends the file
  std::uint64_t program_decoded_bytes = 0;
  std::uint64_t program_checksum = 0;
  Digest program_digest{};
  std::uint64_t reserved = 0;
  PublicKey signer;            // zero if unsigned
  Signature signature{};       // of the bytes before it
  std::uint64_t checksum = 0;  // of the bytes before it

  [[nodiscard]] bool is_signed() const { return signer != PublicKey{}; }
};

static_assert(std::endian::native == std::endian::little);
static_assert(offsetof(Header, program_digest) == 48 && offsetof(Header, signer) == 88 &&
              offsetof(Header, signature) == 120 && sizeof(Header) == 192);
static_assert(sizeof(Header) % kAlignmentBytes == 0, "mapped weights follow the header");

// Sets the signer, the signature and the checksum.
void seal_header(Header& header, const std::optional<PrivateKey>& key);

// Validates everything except the signature. `start` is the header, or the entire file if shorter.
Header parse_header(std::span<const std::byte> start, std::uint64_t file_bytes);
void check_signature(const Header& header);

}  // namespace lithe
