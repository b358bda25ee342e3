// `lithe key` and `lithe trust`.
#include <fmt/core.h>

#include "core/base/error.h"
#include "serializer/trust.h"
#include "tools/cli/commands.h"

namespace lithe::cli {

void key(const KeyArguments& arguments) {
  if (std::filesystem::exists(arguments.new_file)) {
    fail("'{}' already exists, and a key file is never replaced", arguments.new_file.native());
  }
  const PrivateKey private_key = arguments.new_file.empty() ? load_signing_key(arguments.key_file)
                                                            : create_key_file(arguments.new_file);
  fmt::print("{}\n", to_text(derive_public_key(private_key)));
}

void trust(const TrustArguments& arguments) {
  if (arguments.keys.empty()) {
    for (const PublicKey& trusted_key : list_trusted_keys())
      fmt::print("{}\n", to_text(trusted_key));
  }
  std::vector<PublicKey> keys;
  keys.reserve(arguments.keys.size());
  for (const std::string& text : arguments.keys) keys.push_back(parse_public_key(text, "trust"));
  for (const PublicKey& trusted_key : keys)
    arguments.remove ? remove_trusted_key(trusted_key) : add_trusted_key(trusted_key);
}

}  // namespace lithe::cli
