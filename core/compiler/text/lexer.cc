#include "core/compiler/text/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace lithe::text {
namespace {

using namespace std::string_view_literals;

constexpr std::array kKeywords{"_"sv,     "and"sv,   "const"sv, "else"sv,     "entry"sv,
                               "false"sv, "fn"sv,    "for"sv,   "if"sv,       "in"sv,
                               "let"sv,   "match"sv, "not"sv,   "metadata"sv, "or"sv,
                               "true"sv,  "type"sv,  "while"sv, "with"sv};
constexpr std::array kNamedNumbers{"inf"sv, "nan"sv};
constexpr std::array kPairs{"->"sv, "=>"sv, "=="sv, "!="sv, "<="sv, ">="sv, "//"sv};
constexpr std::string_view kPunctuation = "()[]{},;:.=<>+-*/%?|@";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool continues_character(char c) { return (c & 0xC0) == 0x80; }

std::string quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      quoted += fmt::format("\\x{:02x}", c);
      continue;
    }
    if (c == mark || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + mark;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
    if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF")) {
      throw LocatedError({1, 1}, "the file is UTF-16; save it as UTF-8");
    }
  }

  Token next(bool follows_dot) {
    while (true) {
      take_while([](char c) { return " \t\r\n"sv.find(c) != std::string_view::npos; });
      if (!rest_.starts_with('#')) break;
      take_while([](char c) { return c != '\n'; });
    }
    const Location at = at_;
    if (rest_.empty()) return {Token::Kind::kEnd, "", at};
    const char first = rest_.front();
    if (first == '"') return {Token::Kind::kString, read_quoted(), at};
    if (first == '`') return {Token::Kind::kName, read_quoted(), at};
    // In `pair.0.1` the digits are two fields, not a fraction.
    if (is_digit(first)) {
      return {Token::Kind::kNumber, follows_dot ? take_while(is_digit) : read_number(), at};
    }
    if (is_name_character(first)) {
      std::string word = take_while(is_name_character);
      const Token::Kind kind = std::ranges::contains(kKeywords, word)       ? Token::Kind::kSymbol
                               : std::ranges::contains(kNamedNumbers, word) ? Token::Kind::kNumber
                                                                            : Token::Kind::kName;
      return {kind, std::move(word), at};
    }
    if (std::ranges::contains(kPairs, rest_.substr(0, 2)))
      return {Token::Kind::kSymbol, take(2), at};
    if (kPunctuation.find(first) != std::string_view::npos) {
      return {Token::Kind::kSymbol, take(1), at};
    }
    throw LocatedError(at, first > ' ' && first <= '~'
                               ? fmt::format("unexpected character '{}'", first)
                               : fmt::format("unexpected byte 0x{:02x}", std::uint8_t(first)));
  }

 private:
  std::string take(std::size_t count) {
    std::string text(rest_.substr(0, count));
    rest_.remove_prefix(text.size());
    for (const char c : text) {
      if (c == '\n') at_ = {at_.line + 1, 0};
      if (!continues_character(c)) ++at_.column;
    }
    return text;
  }

  std::string take_while(const auto& predicate) {
    return take(std::ranges::find_if_not(rest_, predicate) - rest_.begin());
  }

  std::string read_number() {
    double value = 0;
    return take(std::from_chars(rest_.begin(), rest_.end(), value).ptr - rest_.begin());
  }

  std::string read_quoted() {
    const Location start = at_;
    const char mark = take(1)[0];
    std::string text;
    while (true) {
      text += take_while([&](char c) { return c != mark && c != '\\' && c != '\n'; });
      const std::string stop = take(1);
      if (stop.empty() || stop == "\n") throw LocatedError(start, "unterminated quote");
      if (stop[0] == mark) return text;
      text += read_escape();
    }
  }

  char read_escape() {
    const Location at = at_;
    const std::string letter = take(1);
    if (letter == "\\" || letter == "\"" || letter == "`") return letter[0];
    if (letter == "n") return '\n';
    const std::string digits = take(2);
    std::uint8_t byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (letter != "x" || end != digits.data() + 2) {
      throw LocatedError(at, R"(unknown escape; the escapes are \\, \", \`, \n and \xHH)");
    }
    return static_cast<char>(byte);
  }

  std::string_view rest_;
  Location at_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Lexer lexer(source);
  std::vector<Token> tokens{lexer.next(false)};
  while (tokens.back().kind != Token::Kind::kEnd) {
    const bool follows_dot =
        tokens.back().kind == Token::Kind::kSymbol && tokens.back().text == ".";
    tokens.push_back(lexer.next(follows_dot));
  }
  return tokens;
}

bool is_plain_name(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_name_character) &&
         !std::ranges::contains(kKeywords, text) && !std::ranges::contains(kNamedNumbers, text);
}

std::string quote_name(std::string_view text) {
  return is_plain_name(text) ? std::string(text) : quote(text, '`');
}

std::string quote_string(std::string_view text) { return quote(text, '"'); }

}  // namespace lithe::text
