#include "core/compiler/text/syntax.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;
using Children = std::vector<Syntax>;

// Syntax trees are traversed recursively. A chain of operators counts as nesting too.
constexpr std::size_t kMaxNesting = 256;

struct Infix {
  std::string_view symbol;
  int precedence;
};

constexpr int kComparison = 3;
constexpr int kPrefix = 6;
constexpr std::array<Infix, 14> kInfixes{{
    {"or", 1},
    {"and", 2},
    {"==", kComparison},
    {"!=", kComparison},
    {"<", kComparison},
    {"<=", kComparison},
    {">", kComparison},
    {">=", kComparison},
    {"+", 4},
    {"-", 4},
    {"*", 5},
    {"/", 5},
    {"//", 5},
    {"%", 5},
}};

void check_nesting(Location at, std::size_t depth) {
  if (depth <= kMaxNesting) return;
  throw LocatedError(at, fmt::format("the expression is nested more than {} deep", kMaxNesting));
}

Syntax make_node(Kind kind, Location at, std::string text, Children children) {
  Syntax syntax{kind, at, std::move(text), std::move(children)};
  for (const Syntax& child : syntax.children) {
    syntax.height = std::max(syntax.height, child.height + 1);
  }
  check_nesting(at, syntax.height);
  return syntax;
}

// Moves its arguments, where a braced list would copy whole trees.
template <class... Parts>
Children make_children(Parts... each) {
  Children children;
  (children.push_back(std::move(each)), ...);
  return children;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Children parse_program() {
    Children declarations;
    while (peek().kind != Token::Kind::kEnd) declarations.push_back(parse_declaration());
    return declarations;
  }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(token_index_ + ahead, tokens_.size() - 1)];
  }

  bool is_next(std::string_view symbol, std::size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::kSymbol && peek(ahead).text == symbol;
  }

  bool accept(std::string_view symbol) {
    if (!is_next(symbol)) return false;
    ++token_index_;
    return true;
  }

  bool accept_word(std::string_view word) {
    if (peek().kind != Token::Kind::kName || peek().text != word) return false;
    ++token_index_;
    return true;
  }

  [[noreturn]] void fail_expected(std::string_view what) const {
    const std::string found = peek().kind == Token::Kind::kEnd      ? "the end of the file"
                              : peek().kind == Token::Kind::kString ? "a string"
                                                                    : "'" + peek().text + "'";
    throw LocatedError(peek().at, fmt::format("expected {}, but found {}", what, found));
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) fail_expected(fmt::format("'{}'", symbol));
  }

  Syntax parse_leaf(Kind kind) {
    const Token& token = tokens_[token_index_++];
    return {kind, token.at, token.text};
  }

  Syntax parse_name() {
    if (peek().kind != Token::Kind::kName) fail_expected("a name");
    return parse_leaf(Kind::kName);
  }

  Syntax parse_string() {
    if (peek().kind != Token::Kind::kString) fail_expected("a string");
    return parse_leaf(Kind::kString);
  }

  Syntax make_none() const { return {Kind::kNone, peek().at}; }

  // Appends items up to the closing symbol. A comma may follow the last.
  Children parse_until(std::string_view close, Syntax (Parser::*item)(), Children items = {}) {
    while (!accept(close)) {
      items.push_back((this->*item)());
      if (!is_next(close) && !accept(",")) fail_expected(fmt::format("',' or '{}'", close));
    }
    return items;
  }

  Syntax parse_tuple(Syntax (Parser::*item)(), std::string_view open = "(",
                     std::string_view close = ")") {
    const Location at = peek().at;
    expect(open);
    return make_node(Kind::kTuple, at, "", parse_until(close, item));
  }

  Syntax parse_declaration() {
    const Location at = peek().at;
    if (accept("const")) return parse_let(at);
    if (accept("fn")) return parse_function(Kind::kFunction, at, parse_name().text);
    if (accept("entry")) return parse_function(Kind::kEntry, at, parse_name().text);
    if (accept("type")) {
      std::string type = parse_name().text;
      expect("{");
      return make_node(Kind::kType, at, std::move(type),
                       parse_until("}", &Parser::parse_constructor));
    }
    // Only printed IR has these two, so they are not reserved words.
    if (accept_word("kernel")) return parse_function(Kind::kKernel, at, parse_name().text);
    if (accept_word("after")) {
      Syntax marker = make_node(Kind::kLastPass, at, parse_string().text, {});
      expect(";");
      return marker;
    }
    if (!accept("metadata")) fail_expected("'entry', 'fn', 'type', 'const' or 'metadata'");
    std::string key = parse_string().text;
    expect("=");
    Syntax metadata = make_node(Kind::kMetadata, at, std::move(key), make_children(parse_string()));
    expect(";");
    return metadata;
  }

  Syntax parse_constructor() {
    const Syntax head = parse_name();
    return make_node(Kind::kTuple, head.at, head.text,
                     accept("(") ? parse_until(")", &Parser::parse_type) : Children());
  }

  Syntax parse_function(Kind kind, Location at, std::string name) {
    Syntax parameters = parse_tuple(&Parser::parse_argument);
    Syntax results = accept("->") ? parse_type() : make_none();
    Syntax body = is_next("{") || !name.empty() ? parse_block() : make_none();
    return make_node(kind, at, std::move(name),
                     make_children(std::move(parameters), std::move(results), std::move(body)));
  }

  // In a type, `fn` takes no body, though one may follow.
  Syntax parse_type() {
    const Location at = peek().at;
    if (!accept("fn")) return parse_expression();
    check_nesting(at, ++depth_);
    Syntax parameters = parse_tuple(&Parser::parse_type);
    expect("->");
    Syntax closure = make_node(Kind::kFunction, at, "",
                               make_children(std::move(parameters), parse_type(), Syntax()));
    --depth_;
    return closure;
  }

  // A name, possibly with a type.
  Syntax parse_pattern() {
    const Syntax head = is_next("_") ? parse_leaf(Kind::kName) : parse_name();
    return make_node(Kind::kBinding, head.at, head.text,
                     make_children(accept(":") ? parse_type() : make_none(), Syntax()));
  }

  // A pattern, possibly with a value.
  Syntax parse_binding() {
    Syntax head = parse_pattern();
    return make_node(
        Kind::kBinding, head.at, head.text,
        make_children(std::move(head.children[0]), accept("=") ? parse_expression() : Syntax()));
  }

  Syntax parse_argument() {
    return is_next(":", 1) || is_next("=", 1) ? parse_binding() : parse_expression();
  }

  Syntax parse_let(Location at) {
    Syntax names = is_next("(") ? parse_tuple(&Parser::parse_pattern)
                                : make_node(Kind::kTuple, at, "", make_children(parse_pattern()));
    expect("=");
    return parse_statement(at, std::move(names), parse_expression());
  }

  Syntax parse_statement(Location at, Syntax names, Syntax value) {
    Children origins;
    while (accept("@")) origins.push_back(parse_string());
    expect(";");
    return make_node(Kind::kLet, at, "",
                     make_children(std::move(names), std::move(value),
                                   make_node(Kind::kList, at, "", std::move(origins))));
  }

  Syntax parse_block() {
    const Location start = peek().at;
    expect("{");
    Children children;
    while (true) {
      const Location at = peek().at;
      if (accept("let")) {
        children.push_back(parse_let(at));
        continue;
      }
      const Syntax nothing{Kind::kTuple, at};
      Syntax value = is_next("}") ? nothing : parse_expression();
      if (accept("}")) {
        children.push_back(std::move(value));
        return make_node(Kind::kBlock, start, "", std::move(children));
      }
      if (!is_next(";") && !is_next("@")) fail_expected("';' or '}'");
      children.push_back(parse_statement(at, nothing, std::move(value)));
    }
  }

  Syntax parse_expression() { return parse_operation(0); }

  // An expression whose operators all bind tighter than `min_precedence`.
  Syntax parse_operation(int min_precedence) {
    check_nesting(peek().at, ++depth_);
    Syntax left = parse_prefixed();
    while (peek().kind == Token::Kind::kSymbol) {
      const auto* infix = std::ranges::find(kInfixes, peek().text, &Infix::symbol);
      if (infix == kInfixes.end() || infix->precedence <= min_precedence) break;
      const Syntax symbol = parse_leaf(Kind::kSymbol);
      left = make_node(Kind::kOperation, symbol.at, symbol.text,
                       make_children(std::move(left), parse_operation(infix->precedence)));
    }
    --depth_;
    return left;
  }

  Syntax parse_prefixed() {
    const Location at = peek().at;
    if (accept("not"))
      return make_node(Kind::kOperation, at, "not",
                       make_children(parse_operation(kComparison - 1)));
    if (!accept("-")) return parse_suffixed(parse_primary());
    if (peek().kind == Token::Kind::kNumber) {
      return {Kind::kNumber, at, "-" + parse_leaf(Kind::kNumber).text};
    }
    return make_node(Kind::kOperation, at, "-", make_children(parse_operation(kPrefix)));
  }

  Syntax parse_suffixed(Syntax base) {
    while (true) {
      const Location at = base.at;
      if (accept("(")) {
        base = make_node(Kind::kCall, at, "",
                         parse_until(")", &Parser::parse_argument, make_children(std::move(base))));
      } else if (accept("[")) {
        base =
            make_node(Kind::kIndex, at, "",
                      parse_until("]", &Parser::parse_expression, make_children(std::move(base))));
      } else if (accept(".")) {
        const Syntax member =
            peek().kind == Token::Kind::kNumber ? parse_leaf(Kind::kNumber) : parse_name();
        base = make_node(Kind::kMember, at, member.text, make_children(std::move(base)));
      } else {
        return base;
      }
    }
  }

  Syntax parse_primary() {
    const Location at = peek().at;
    if (peek().kind == Token::Kind::kName) return parse_leaf(Kind::kName);
    if (peek().kind == Token::Kind::kNumber) return parse_leaf(Kind::kNumber);
    if (peek().kind == Token::Kind::kString) return parse_leaf(Kind::kString);
    if (is_next("_") || is_next("?") || is_next("true") || is_next("false") ||
        (is_next("*") && is_next("]", 1))) {
      return parse_leaf(Kind::kSymbol);
    }
    // These are also functions of elements.
    if ((is_next("and") || is_next("or")) && is_next("(", 1)) return parse_leaf(Kind::kName);
    if (is_next("{")) return parse_block();
    if (is_next("(")) return parse_parenthesized();
    if (accept("["))
      return make_node(Kind::kList, at, "", parse_until("]", &Parser::parse_expression));
    if (accept("fn")) return parse_function(Kind::kFunction, at, "");
    if (accept("if")) return parse_conditional(at);
    if (accept("match")) return parse_match(at);
    if (accept("while")) return parse_loop(Kind::kWhile, at, "");
    if (accept("for")) {
      std::string counter = parse_pattern().text;
      expect("in");
      return parse_loop(Kind::kFor, at, std::move(counter));
    }
    if (accept("%")) return parse_primitive(at);
    fail_expected("an expression");
  }

  Syntax parse_parenthesized() {
    Syntax tuple = parse_tuple(&Parser::parse_argument);
    const bool ends_in_comma = tokens_[token_index_ - 2].text == ",";
    if (tuple.children.size() != 1 || ends_in_comma || tuple[0].kind == Kind::kBinding) {
      return tuple;
    }
    return std::move(tuple.children[0]);
  }

  Syntax parse_conditional(Location at) {
    Children children = make_children(parse_expression());
    children.push_back(parse_block());
    if (accept("else")) {
      children.push_back(is_next("if") ? parse_operation(kPrefix) : parse_block());
    } else {
      children.push_back({Kind::kTuple, at});
    }
    return make_node(Kind::kIf, at, "", std::move(children));
  }

  Syntax parse_match(Location at) {
    Children subject = make_children(parse_expression());
    expect("{");
    return make_node(Kind::kMatch, at, "",
                     parse_until("}", &Parser::parse_arm, std::move(subject)));
  }

  Syntax parse_arm() {
    Children children = make_children(is_next("_") ? parse_leaf(Kind::kSymbol) : parse_name());
    const Location at = children[0].at;
    children.push_back(is_next("(") ? parse_tuple(&Parser::parse_pattern)
                                    : Syntax{Kind::kTuple, at});
    expect("=>");
    children.push_back(parse_expression());
    return make_node(Kind::kArm, at, "", std::move(children));
  }

  Syntax parse_loop(Kind kind, Location at, std::string counter) {
    Children children = make_children(parse_expression());
    children.push_back(accept("with") ? parse_tuple(&Parser::parse_binding)
                                      : Syntax{Kind::kTuple, at});
    children.push_back(parse_block());
    return make_node(kind, at, std::move(counter), std::move(children));
  }

  Syntax parse_primitive(Location at) {
    const bool is_keyword = is_next("if") || is_next("for") || is_next("while") || is_next("match");
    std::string operation = (is_keyword ? parse_leaf(Kind::kName) : parse_name()).text;
    Children children = make_children(is_next("(") ? parse_tuple(&Parser::parse_argument)
                                                   : Syntax{Kind::kTuple, at});
    while (accept("else") || is_next("|") || is_next("{")) {
      const Location start = peek().at;
      Syntax parameters = is_next("|") ? parse_tuple(&Parser::parse_pattern, "|", "|")
                                       : Syntax{Kind::kTuple, start};
      children.push_back(
          make_node(Kind::kRegion, start, "", make_children(std::move(parameters), parse_block())));
    }
    return make_node(Kind::kPrimitive, at, std::move(operation), std::move(children));
  }

  std::vector<Token> tokens_;
  std::size_t token_index_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace

std::vector<Syntax> parse_syntax(std::string_view source) { return Parser(source).parse_program(); }

}  // namespace lithe::text
