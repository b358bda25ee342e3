// Ed25519 keys, signatures, and the text forms of keys.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lithe {

inline constexpr std::string_view kPublicKeyPrefix = "ed25519:";

using Signature = std::array<std::uint8_t, 64>;

struct PublicKey {
  std::array<std::uint8_t, 32> bytes{};

  bool operator==(const PublicKey&) const = default;
};

struct PrivateKey {
  std::array<std::uint8_t, 32> seed{};
};

PrivateKey generate_key();
PublicKey derive_public_key(const PrivateKey& key);

Signature sign(const PrivateKey& key, std::span<const std::byte> message);
bool is_signed_by(const PublicKey& key, std::span<const std::byte> message,
                  const Signature& signature);

// "ed25519:" or "ed25519-private:", then 64 hexadecimal digits.
std::string to_text(const PublicKey& key);
std::string to_text(const PrivateKey& key);
// Whether an error message must not quote `text`, which was passed as a key or as a key file's
// path: it spans several lines, or contains a run of digits or base64 as long as half a key.
bool may_contain_secret(std::string_view text);
// `origin` names the source of `text` in error messages, which never contain a private key.
PublicKey parse_public_key(std::string_view text, std::string_view origin);
PrivateKey parse_private_key(std::string_view text, std::string_view origin);

}  // namespace lithe
