// The user's signing key and trusted public keys, stored in $XDG_CONFIG_HOME/lithe.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "serializer/keys.h"

namespace lithe {

// Returns $XDG_CONFIG_HOME/lithe or ~/.config/lithe, which may not exist. Relative values of the
// variables are ignored, as the XDG specification requires: the working directory grants no trust.
std::optional<std::filesystem::path> find_settings_directory();

PrivateKey read_private_key(const std::filesystem::path& path);
// Creates a key file with mode 0600 unless `path` exists. Returns the key that the file contains.
PrivateKey create_key_file(const std::filesystem::path& path);

// Returns LITHE_SIGNING_KEY if it is set, or else the stored key, which is generated on first use.
PrivateKey load_own_key();

// The user's persistent list of trusted public keys.
std::vector<PublicKey> list_trusted_keys();
void add_trusted_key(const PublicKey& key);
void remove_trusted_key(const PublicKey& key);

// The set of trusted signers: `key_list` ("any", or comma-separated keys), LITHE_TRUST in the same
// syntax, the user's own key and the user's list. Requires no home directory and writes nothing.
class Trust {
 public:
  explicit Trust(std::string_view key_list);

  [[nodiscard]] bool accepts_any() const { return accepts_any_; }
  // Whether `signer` is explicitly trusted, regardless of `accepts_any`.
  [[nodiscard]] bool accepts(const PublicKey& signer) const;

 private:
  void add_keys(std::string_view key_list, std::string_view origin);

  bool accepts_any_ = false;
  std::vector<PublicKey> keys_;
};

}  // namespace lithe
