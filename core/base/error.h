// The two exception types. The C, command-line and Python boundaries catch both.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace lithe {

inline constexpr std::string_view kPrivateKeyPrefix = "ed25519-private:";

// Replaces the digits after each kPrivateKeyPrefix, and the body of each PEM private key, with
// "<redacted>".
inline std::string redact_private_keys(std::string text) {
  // The key parser skips whitespace between digits, so whitespace does not end a key.
  constexpr std::string_view kDigitsAndWhitespace = "0123456789abcdefABCDEF \t\r\n";
  // A message may also quote the prefix alone, followed by ordinary words.
  constexpr std::size_t kMinKeyLength = 8;
  for (std::size_t begin = 0; (begin = text.find(kPrivateKeyPrefix, begin)) != std::string::npos;) {
    begin += kPrivateKeyPrefix.size();
    // The next key's prefix starts with hexadecimal digits.
    const std::size_t end = std::min(text.find_first_not_of(kDigitsAndWhitespace, begin),
                                     text.find(kPrivateKeyPrefix, begin));
    const std::size_t length = (end == std::string::npos ? text.size() : end) - begin;
    if (length >= kMinKeyLength) text.replace(begin, length, "<redacted>");
  }
  constexpr std::string_view kPemHeaderEnd = "PRIVATE KEY-----";
  for (std::size_t begin = 0; (begin = text.find("-----BEGIN", begin)) != std::string::npos;) {
    begin = text.find(kPemHeaderEnd, begin);
    if (begin == std::string::npos) break;
    begin += kPemHeaderEnd.size();
    text.replace(begin, text.find("-----END", begin) - begin, "<redacted>");
  }
  return text;
}

// Invalid input or a failed system call. Both types are visible, so that they can be thrown in the
// compiler library and caught outside it.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  // Messages quote arguments, and any argument may be a misplaced private key.
  explicit Error(std::string message) : runtime_error(redact_private_keys(std::move(message))) {}
};

// A bug in Lithe. It is not an Error, so code that recovers from an Error cannot swallow it.
class __attribute__((visibility("default"))) InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message)
      : std::logic_error("internal error: " + message) {}
};

// Throws an Error. A message contains the location, the actual value and the expected value.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_internal(fmt::format_string<Args...> format, Args&&... args) {
  throw InternalError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lithe
