#include "serializer/keys.h"

#include <fmt/format.h>
#include <nettle/base16.h>
#include <nettle/eddsa.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <vector>

#include "core/base/error.h"

namespace lithe {
namespace {

using KeyBytes = std::array<std::uint8_t, ED25519_KEY_SIZE>;

const std::uint8_t* as_uint8(std::span<const std::byte> bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

// Nettle's decoder skips white space, such as the line ending of a key file.
std::optional<KeyBytes> parse_key(std::string_view text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  text.remove_prefix(prefix.size());
  std::vector<std::uint8_t> decoded(BASE16_DECODE_LENGTH(text.size()));
  std::size_t size = 0;
  base16_decode_ctx context;
  base16_decode_init(&context);
  KeyBytes key;
  if (base16_decode_update(&context, &size, decoded.data(), text.size(), text.data()) == 0 ||
      base16_decode_final(&context) == 0 || size != key.size()) {
    return std::nullopt;
  }
  std::copy_n(decoded.begin(), key.size(), key.begin());
  return key;
}

}  // namespace

PrivateKey generate_key() {
  PrivateKey key;
  if (getentropy(key.seed.data(), key.seed.size()) != 0) {
    fail("cannot generate a key: getentropy failed");
  }
  return key;
}

PublicKey derive_public_key(const PrivateKey& key) {
  PublicKey result;
  ed25519_sha512_public_key(result.bytes.data(), key.seed.data());
  return result;
}

Signature sign(const PrivateKey& key, std::span<const std::byte> message) {
  Signature signature;
  ed25519_sha512_sign(derive_public_key(key).bytes.data(), key.seed.data(), message.size(),
                      as_uint8(message), signature.data());
  return signature;
}

bool is_signed_by(const PublicKey& key, std::span<const std::byte> message,
                  const Signature& signature) {
  return ed25519_sha512_verify(key.bytes.data(), message.size(), as_uint8(message),
                               signature.data()) != 0;
}

std::string to_text(const PublicKey& key) {
  return fmt::format("{}{:02x}", kPublicKeyPrefix, fmt::join(key.bytes, ""));
}

std::string to_text(const PrivateKey& key) {
  return fmt::format("{}{:02x}", kPrivateKeyPrefix, fmt::join(key.seed, ""));
}

bool may_contain_secret(std::string_view text) {
  constexpr int kMinSecretLength = ED25519_KEY_SIZE;
  for (int length = 0; const unsigned char character : text) {
    length = std::isalnum(character) != 0 || character == '+' ? length + 1 : 0;
    if (length == kMinSecretLength || character == '\n') return true;
  }
  return text.contains(kPrivateKeyPrefix);
}

PublicKey parse_public_key(std::string_view text, std::string_view origin) {
  if (const auto bytes = parse_key(text, kPublicKeyPrefix)) return {*bytes};
  if (text.contains(kPrivateKeyPrefix)) {
    fail("{}: the value is a private key, expected a public key; `lithe key` prints the public key",
         origin);
  }
  // A longer value may be part of a secret in any encoding.
  constexpr std::size_t kMaxQuotedLength = 16;
  fail("{}: {} is not a public key, expected '{}' and 64 hexadecimal digits", origin,
       text.size() <= kMaxQuotedLength ? fmt::format("'{}'", text)
                                       : fmt::format("a value of {} characters", text.size()),
       kPublicKeyPrefix);
}

PrivateKey parse_private_key(std::string_view text, std::string_view origin) {
  if (const auto bytes = parse_key(text, kPrivateKeyPrefix)) return {*bytes};
  fail("{} does not contain a private key, expected '{}' and 64 hexadecimal digits", origin,
       kPrivateKeyPrefix);
}

}  // namespace lithe
