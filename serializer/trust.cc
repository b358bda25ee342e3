#include "serializer/trust.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "core/base/error.h"
#include "core/base/file.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKeyFile = "signing-key";
// Contains one empty file per key, named by its digits, so that concurrent updates cannot conflict.
constexpr std::string_view kTrustedDirectory = "trusted";

std::string_view get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Creates the parent directory of the setting `name` and returns its path. `alternative` is the
// remedy that an error suggests.
fs::path prepare_setting_path(const fs::path& name, std::string_view alternative) {
  const std::optional<fs::path> directory = find_settings_directory();
  if (!directory)
    fail("there is no home directory to store keys in: set XDG_CONFIG_HOME, or {}", alternative);
  const fs::path path = *directory / name;
  // std::filesystem::create_directories cannot set the mode, which the XDG specification fixes.
  for (fs::path prefix; const fs::path& component : path.parent_path()) {
    prefix /= component;
    if (mkdir(prefix.c_str(), 0700) == 0) continue;
    const std::error_code error(errno, std::generic_category());
    if (std::error_code ignored; !fs::is_directory(prefix, ignored)) {
      fail("cannot create '{}' ({}): set XDG_CONFIG_HOME, or {}", prefix.native(), error.message(),
           alternative);
    }
  }
  return path;
}

std::optional<fs::path> find_setting_path(const fs::path& name) {
  const std::optional<fs::path> directory = find_settings_directory();
  std::error_code ignored;
  return directory && fs::exists(*directory / name, ignored) ? std::optional(*directory / name)
                                                             : std::nullopt;
}

fs::path get_list_entry_name(const PublicKey& key) {
  return fs::path(kTrustedDirectory) / to_text(key).substr(kPublicKeyPrefix.size());
}

std::optional<PrivateKey> find_own_key() {
  if (const std::string_view text = get_environment_variable("LITHE_SIGNING_KEY"); !text.empty()) {
    return parse_private_key(text, "LITHE_SIGNING_KEY");
  }
  const std::optional<fs::path> path = find_setting_path(kKeyFile);
  return path ? std::optional(read_private_key(*path)) : std::nullopt;
}

}  // namespace

std::optional<fs::path> find_settings_directory() {
  if (const fs::path base = get_environment_variable("XDG_CONFIG_HOME"); base.is_absolute()) {
    return base / "lithe";
  }
  if (const fs::path home = get_environment_variable("HOME"); home.is_absolute())
    return home / ".config/lithe";
  return std::nullopt;
}

PrivateKey read_private_key(const fs::path& path) {
  if (std::error_code ignored; may_contain_secret(path.native()) && !fs::exists(path, ignored)) {
    fail(
        "cannot open the key file. Its path is not shown, since it looks like a key: expected a "
        "path; to pass a key's text, set LITHE_SIGNING_KEY");
  }
  const Bytes contents = read_file(path);
  return parse_private_key(
      {reinterpret_cast<const char*>(contents.view.data()), contents.view.size()},
      fmt::format("'{}'", path.native()));
}

PrivateKey create_key_file(const fs::path& path) {
  if (path.native().contains(kPrivateKeyPrefix)) {
    fail("the new key file's path contains a private key, expected a path");
  }
  const std::string line = to_text(generate_key()) + '\n';
  AtomicFile file(path, AtomicFile::Access::kOwner);
  file.write(0, std::as_bytes(std::span(line)));
  file.commit_if_absent();
  return read_private_key(path);  // another process may have created it first
}

PrivateKey load_own_key() {
  if (const std::optional<PrivateKey> key = find_own_key()) return *key;
  return create_key_file(prepare_setting_path(kKeyFile, "supply a key in LITHE_SIGNING_KEY"));
}

std::vector<PublicKey> list_trusted_keys() {
  std::vector<PublicKey> keys;
  if (const std::optional<fs::path> directory = find_setting_path(kTrustedDirectory)) {
    for (const fs::directory_entry& entry : fs::directory_iterator(*directory)) {
      const std::string name = entry.path().filename();
      if (name.starts_with('.')) continue;
      keys.push_back(parse_public_key(std::string(kPublicKeyPrefix) + name, entry.path().native()));
    }
  }
  std::ranges::sort(keys, {}, &PublicKey::bytes);
  return keys;
}

void add_trusted_key(const PublicKey& key) {
  write_file(prepare_setting_path(get_list_entry_name(key), "list the key in LITHE_TRUST"), {});
}

void remove_trusted_key(const PublicKey& key) {
  const std::optional<fs::path> path = find_setting_path(get_list_entry_name(key));
  if (!path) fail("{} is not in the list of trusted keys", to_text(key));
  if (std::remove(path->c_str()) != 0) fail_with_errno("remove", *path);
}

Trust::Trust(std::string_view key_list) {
  add_keys(key_list, "trust");
  add_keys(get_environment_variable("LITHE_TRUST"), "LITHE_TRUST");
}

void Trust::add_keys(std::string_view key_list, std::string_view origin) {
  while (!key_list.empty()) {
    const std::string_view item = key_list.substr(0, key_list.find_first_of(", \t\r\n"));
    key_list.remove_prefix(std::min(key_list.size(), item.size() + 1));
    if (item == "any") {
      accepts_any_ = true;
    } else if (!item.empty()) {
      keys_.push_back(parse_public_key(item, origin));
    }
  }
}

bool Trust::accepts(const PublicKey& signer) const {
  if (std::ranges::contains(keys_, signer)) return true;
  if (find_setting_path(get_list_entry_name(signer))) return true;
  const std::optional<PrivateKey> own = find_own_key();
  return own && derive_public_key(*own) == signer;
}

}  // namespace lithe
