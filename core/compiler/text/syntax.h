// The syntax tree of a text program. Types, patterns and element expressions are all written as
// expressions.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/compiler/text/lexer.h"

namespace lithe::text {

struct Syntax {
  // The comments list the text, and after a semicolon the children.
  enum class Kind : std::uint8_t {
    kNone,       // an omitted part
    kName,       // name
    kNumber,     // digits, with their sign
    kString,     // contents
    kSymbol,     // one of _ ? * true false
    kTuple,      // ; items
    kList,       // ; items
    kCall,       // ; callee, arguments
    kIndex,      // ; base, indices
    kMember,     // name or number; base
    kOperation,  // symbol; one or two operands
    kBinding,    // name; type, value
    kBlock,      // ; statements, result
    kLet,        // ; tuple of bindings, value, list of origins
    kIf,         // ; condition, block, block
    kMatch,      // ; subject, arms
    kArm,        // ; constructor or _, tuple of bindings, value
    kFor,        // the counter's name; count, tuple of bindings, block
    kWhile,      // ; condition, tuple of bindings, block
    kFunction,   // name; tuple of parameters, results, block
    kPrimitive,  // name; tuple of arguments, regions
    kRegion,     // ; tuple of bindings, block
    kEntry,      // as kFunction
    kType,       // name; constructors
    kMetadata,   // key; value
    kKernel,     // as kFunction
    kLastPass,   // the name of the pass
  };

  Kind kind = Kind::kNone;
  Location at;
  std::string text;
  std::vector<Syntax> children;
  std::size_t height = 0;

  const Syntax& operator[](std::size_t child) const { return children[child]; }
  explicit operator bool() const { return kind != Kind::kNone; }
  // The children after the first.
  [[nodiscard]] std::span<const Syntax> rest() const { return std::span(children).subspan(1); }
  // A tuple's items, or else this one node.
  [[nodiscard]] std::span<const Syntax> items() const {
    return kind == Kind::kTuple ? std::span(children) : std::span(this, 1);
  }
  [[nodiscard]] bool is_symbol(std::string_view symbol) const {
    return kind == Kind::kSymbol && text == symbol;
  }
  [[nodiscard]] bool is_call_of(std::string_view name) const {
    return kind == Kind::kCall && children[0].kind == Kind::kName && children[0].text == name;
  }
};

// The declarations: kFunction, kEntry, kType, kMetadata, kKernel, kLastPass, and kLet for
// constants.
std::vector<Syntax> parse_syntax(std::string_view source);

// Runs the action. An error from it that has no location yet gets that of the syntax.
template <class Action>
auto with_location(const Syntax& syntax, const Action& action) {
  try {
    return action();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(syntax.at, error.what());
  }
}

template <class... Args>
[[noreturn]] void fail_at(const Syntax& syntax, fmt::format_string<Args...> format,
                          Args&&... args) {
  throw LocatedError(syntax.at, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lithe::text
