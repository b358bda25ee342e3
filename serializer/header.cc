#include "serializer/header.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"

namespace lithe {
namespace {

std::span<const std::byte> get_prefix_bytes(const Header& header, std::size_t offset) {
  return std::as_bytes(std::span(&header, 1)).first(offset);
}

}  // namespace

void seal_header(Header& header, const std::optional<PrivateKey>& key) {
  if (key) {
    header.signer = derive_public_key(*key);
    header.signature = sign(*key, get_prefix_bytes(header, offsetof(Header, signature)));
  }
  header.checksum = xxh3(get_prefix_bytes(header, offsetof(Header, checksum)));
}

Header parse_header(std::span<const std::byte> start, std::uint64_t file_bytes) {
  if (start.empty()) fail("is empty");
  // Fields past the end of a short file keep their defaults, so it is reported only as truncated.
  Header header;
  std::memcpy(static_cast<void*>(&header), start.data(), std::min(start.size(), sizeof header));
  if (header.magic != kMagic) {
    fail(
        "is not a Lithe artifact, or its magic number is corrupted; `lithe compile` creates "
        "artifacts");
  }
  if (header.version != kFormatVersion) {
    fail("needs a Lithe that reads format version {}, but this one reads version {}",
         header.version, kFormatVersion);
  }
  if (start.size() < sizeof header) {
    fail("is truncated: it has {} bytes, expected at least {} for the header", file_bytes,
         sizeof header);
  }
  if (header.checksum != xxh3(get_prefix_bytes(header, offsetof(Header, checksum)))) {
    fail("is corrupted: header checksum mismatch");
  }
  std::uint64_t expected_bytes = 0;
  if (__builtin_add_overflow(header.program_offset, header.program_stored_bytes, &expected_bytes) ||
      header.compressed > 1 || header.reserved != 0 ||
      (header.compressed == 0 && header.program_stored_bytes != header.program_decoded_bytes)) {
    fail("is malformed: its header fields are inconsistent");
  }
  if (file_bytes != expected_bytes) {
    fail("is {}: it has {} bytes, expected {}",
         file_bytes < expected_bytes ? "truncated" : "corrupted", file_bytes, expected_bytes);
  }
  if (std::max(header.program_stored_bytes, header.program_decoded_bytes) > kMaxProgramBytes) {
    fail("is malformed: its program exceeds the limit of {} bytes", kMaxProgramBytes);
  }
  return header;
}

void check_signature(const Header& header) {
  if (!is_signed_by(header.signer, get_prefix_bytes(header, offsetof(Header, signature)),
                    header.signature)) {
    fail("was tampered with: its signature does not verify with key {}", to_text(header.signer));
  }
}

}  // namespace lithe
