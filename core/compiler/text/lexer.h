// The tokens of a text program.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"

namespace lithe::text {

struct Location {
  std::size_t line = 1;
  std::size_t column = 1;  // in characters
};

// An error whose message already has a location.
class LocatedError : public Error {
 public:
  LocatedError(Location at, std::string_view message)
      : Error(fmt::format("{}:{}: {}", at.line, at.column, message)) {}
};

struct Token {
  // A symbol is punctuation or a keyword.
  enum class Kind : std::uint8_t { kName, kNumber, kString, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // without quotes and escapes
  Location at;
};

// The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

// Whether the text is a name without backquotes.
bool is_plain_name(std::string_view text);
// Tokens for arbitrary text.
std::string quote_name(std::string_view text);
std::string quote_string(std::string_view text);

}  // namespace lithe::text
