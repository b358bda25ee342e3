#include "core/compiler/text/expression_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "core/compiler/ir/fingerprint.h"
#include "core/compiler/ir/rewrite.h"
#include "core/compiler/text/contractions.h"
#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

constexpr std::size_t kMaxUnnamedLength = 56;
// A longer sum is printed in groups, to stay within the parser's limit on nesting.
constexpr std::size_t kMaxChainedTermCount = 64;

std::string indent(std::string_view text) {
  std::string indented = "  ";
  for (const char c : text) indented += c == '\n' ? "\n  " : std::string_view(&c, 1);
  return indented + '\n';
}

std::string format_call(std::string_view name, const std::vector<std::string>& arguments) {
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

std::string format_sum(std::span<const std::string> terms) {
  if (terms.size() > kMaxChainedTermCount) {
    const std::size_t half = terms.size() / 2;
    return fmt::format("({}) + ({})", format_sum(terms.first(half)),
                       format_sum(terms.subspan(half)));
  }
  std::string text = terms[0];
  for (const std::string& term : terms.subspan(1)) {
    const bool is_lowest = term.starts_with(fmt::to_string(Range().low));
    text += term[0] == '-' && !is_lowest ? " - " + term.substr(1) : " + " + term;
  }
  return text;
}

std::string_view get_infix(Scalar value) {
  if (value.is(ScalarOp::kAdd)) return "+";
  if (value.is(ScalarOp::kSub)) return "-";
  if (value.is(ScalarOp::kMul)) return "*";
  return value.is(ScalarOp::kDiv) && is_float(value.dtype()) ? "/" : "";
}

// Whether the bare number, read as a double and then converted to its type, is the same literal.
bool needs_no_type(Scalar value) {
  if (!value.is(ScalarOp::kLiteral) || value.dtype() == DType::kBool) return false;
  if (!is_float(value.dtype())) {
    return value.dtype() != DType::kString && std::abs(*value.number()) < 0x1p53;
  }
  const Syntax number{.kind = Syntax::Kind::kNumber, .text = print_element(value)};
  return literal(value.dtype(), *parse_element(number, DType::kF64).number()) == value;
}

}  // namespace

std::string Names::make_numbered(const std::string& prefix) {
  while (true) {
    std::string name = prefix + std::to_string(counts_[prefix]++);
    if (taken_.insert(name).second) return name;
  }
}

std::string Names::make_from_hint(const std::string& hint) {
  return taken_.insert(hint).second ? hint : make_numbered(hint + "_");
}

const std::string& Names::get_index_name(std::size_t depth, std::size_t axis) {
  std::string& name = indices_[{depth, axis}];
  if (name.empty())
    name = make_from_hint(fmt::format("{}{}", depth < 3 ? "ikl"[depth] : 'm', axis));
  return name;
}

std::string ExpressionPrinter::close_block(const std::vector<std::string>& results) {
  std::vector<std::string> lines = std::move(scopes_.back().lines);
  scopes_.pop_back();
  if (!results.empty())
    lines.push_back(results.size() == 1 ? results[0] : format_call("", results));
  if (lines.size() == 1 && !results.empty()) return "{ " + lines[0] + " }";
  std::string text = "{\n";
  for (const std::string& line : lines) text += indent(line);
  return text + "}";
}

std::string ExpressionPrinter::print(Sym value) { return format(value).text; }

std::vector<std::string> ExpressionPrinter::print(std::span<const Sym> values) {
  std::vector<std::string> texts;
  for (const Sym value : values) texts.push_back(print(value));
  return texts;
}

std::string ExpressionPrinter::print_region(std::span<const Sym> indices,
                                            std::span<const Scalar> values,
                                            std::span<const Sym> trailing_integers) {
  std::vector<std::string> header = print(get_extents(indices));
  std::size_t depth = 0;
  for (const Scope& outer : scopes_) depth += outer.is_region ? 1 : 0;
  Scope& scope = scopes_.emplace_back(Scope{.is_region = true});
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Atom* index = indices[axis].atom();
    const std::string name = index == nullptr ? "_" : names_.get_index_name(depth, axis);
    header[axis] = name + ": " + header[axis];
    scope.indices.push_back(index);
    scope.names[index] = name;
  }
  std::vector<std::string> results;
  for (const Scalar value : values) results.push_back(print(value).text);
  for (const Sym value : trailing_integers) results.push_back(print(value));
  return fmt::format("|{}| {}", fmt::join(header, ", "), close_block(results));
}

const std::string* ExpressionPrinter::find_name(const void* node) const {
  for (const Scope& scope : std::views::reverse(scopes_)) {
    const auto found = scope.names.find(node);
    if (found != scope.names.end()) return &found->second;
  }
  return nullptr;
}

// The outermost scope in which a subexpression has the same value, within the current statement.
ExpressionPrinter::Scope& ExpressionPrinter::find_outermost_scope(const IndexSet& indices,
                                                                  bool needs_region) {
  auto scope = scopes_.rbegin();
  while (scope->is_region && std::ranges::find_first_of(indices, scope->indices) == indices.end() &&
         (!needs_region || std::next(scope)->is_region)) {
    ++scope;
  }
  return *scope;
}

// Names the long operands first, so that formatting the atom recurses only through short ones.
ExpressionPrinter::Text ExpressionPrinter::print(const Atom& atom) {
  std::unordered_set<const Atom*> visited;
  const auto enter = [&](const Atom* node, const auto& push) {
    if (find_name(node) != nullptr || !visited.insert(node).second) return false;
    std::vector<Sym> operands;
    for_each_operand_atom(*node, [&](const Atom* x) { operands.push_back(Sym::of(*x)); });
    if (operands.size() > 1) operands = sort_stably(operands);
    for (const Sym operand : operands) push(operand.atom());
    return true;
  };
  visit_post_order(&atom, enter, [&](const Atom* node) {
    if (node != &atom) print_node(*node);
  });
  return print_node(atom);
}

ExpressionPrinter::Text ExpressionPrinter::print_node(const Atom& atom) {
  if (const std::string* name = find_name(&atom)) return {*name};
  Text text = format(atom);
  if (text.text.size() <= kMaxUnnamedLength) return text;
  const Sym sym = Sym::of(atom);
  Scope& scope =
      find_outermost_scope(atom.indices, !collect_nodes({}, std::span(&sym, 1)).scalars.empty());
  const std::string name = scope.names[&atom] = names_.make_numbered("s");
  scope.lines.push_back(fmt::format("let {} = int({});", name, text.text));
  return {name};
}

ExpressionPrinter::Text ExpressionPrinter::format(const Atom& atom) {
  const auto unordered = [&](std::string_view name) {
    std::vector<std::string> operands = print(sort_stably(atom.operands));
    std::ranges::sort(operands);
    return Text{format_call(name, operands)};
  };
  switch (atom.kind) {
    case AtomKind::kElement:
      return {
          format_call("element", {get_name_(Value(atom.source)), fmt::to_string(atom.ordinal)})};
    case AtomKind::kRead:
      return {format_call("read", {print(Scalar::of(*atom.scalar)).text, print(atom.operands[0])})};
    case AtomKind::kDiv:
    case AtomKind::kMod: {
      const std::string left = format(atom.operands[0]).operand();
      return {left + (atom.kind == AtomKind::kDiv ? " // " : " % ") +
                  format(atom.operands[1]).operand(),
              true};
    }
    case AtomKind::kMin:
      return unordered("min");
    case AtomKind::kMax:
      return unordered("max");
    case AtomKind::kBroadcast:
      return unordered("broadcast");
    case AtomKind::kPositive:
    case AtomKind::kZero:
      return format_comparison(atom);
    default:
      return {"undefined"};
  }
}

ExpressionPrinter::Text ExpressionPrinter::format_comparison(const Atom& atom) {
  const Sym value = atom.operands[0];
  Sym subtracted = value.offset() < 0 && value.offset() != Range().low ? -value.offset() : 0;
  for (const Term& term : value.terms()) {
    if (term.coefficient < 0) subtracted = subtracted - Sym::sum({term});
  }
  std::vector<Sym> values{subtracted, value + subtracted};
  if (atom.kind == AtomKind::kZero) values = sort_stably(values);
  std::array sides{format(values[0]), format(values[1])};
  if (atom.kind == AtomKind::kZero) std::ranges::sort(sides, std::greater(), &Text::text);
  const std::string_view symbol = atom.kind == AtomKind::kZero ? "==" : "<";
  return {fmt::format("{} {} {}", sides[0].operand(), symbol, sides[1].operand()), true};
}

// The IR orders terms and operands by their creation, which parsing does not preserve. So they get
// their names in an order that depends only on their contents, and are then sorted by their text.
std::vector<Sym> ExpressionPrinter::sort_stably(std::vector<Sym> values) {
  const std::hash<std::string> hash_name;
  const auto hash_named = [&](ExpressionNode node) -> std::optional<std::size_t> {
    const std::string* name = find_name(get_identity(node));
    return name == nullptr ? std::nullopt : std::optional(hash_name(*name));
  };
  Fingerprints fingerprint({hash_named, [&](Value value) { return hash_name(get_name_(value)); }});
  std::ranges::sort(values, {}, std::ref(fingerprint));
  return values;
}

ExpressionPrinter::Text ExpressionPrinter::format(Sym value) {
  if (const Atom* atom = value.atom()) return print(*atom);
  std::vector<Sym> atoms;
  for (const Term& term : value.terms()) {
    for (const Atom* atom : term.factors) atoms.push_back(Sym::of(*atom));
  }
  std::unordered_map<const Atom*, std::string> texts;
  for (const Sym atom : sort_stably(atoms)) texts[atom.atom()] = print(*atom.atom()).operand();
  std::vector<std::string> terms;
  for (const Term& term : value.terms()) {
    std::vector<std::string> factors;
    factors.reserve(term.factors.size() + 1);
    for (const Atom* atom : term.factors) factors.push_back(texts[atom]);
    std::ranges::sort(factors);
    if (term.coefficient == -1) {
      factors[0].insert(0, "-");
    } else if (term.coefficient != 1) {
      factors.insert(factors.begin(), fmt::to_string(term.coefficient));
    }
    terms.push_back(fmt::to_string(fmt::join(factors, " * ")));
  }
  std::ranges::sort(terms, {}, [](const std::string& x) { return std::pair(x[0] == '-', x); });
  if (value.offset() != 0 || terms.empty()) terms.push_back(fmt::to_string(value.offset()));
  return {format_sum(terms), !value.constant()};
}

ExpressionPrinter::Text ExpressionPrinter::print(Scalar value) {
  std::unordered_set<Scalar, Hash> visited;
  const auto enter = [&](Scalar node, const auto& push) {
    if (find_name(&*node) != nullptr || !visited.insert(node).second) return false;
    if (is_elementwise(node->op)) std::ranges::for_each(node->operands, push);
    return true;
  };
  visit_post_order(value, enter, [&](Scalar node) {
    if (node != value) print_node(node);
  });
  return print_node(value);
}

ExpressionPrinter::Text ExpressionPrinter::print_node(Scalar value) {
  if (const std::string* name = find_name(&*value)) return {*name};
  Text text = format(value);
  // Printed twice, a reduction would be parsed as two. An `int` is named by its parts.
  if (value.is(ScalarOp::kInteger) ||
      (text.text.size() <= kMaxUnnamedLength && !binds_indices(value->op))) {
    return text;
  }
  Scope& scope = find_outermost_scope(value->indices, true);
  const std::string name = scope.names[&*value] = names_.make_numbered("t");
  scope.lines.push_back(fmt::format("let {} = {};", name, text.text));
  return {name};
}

ExpressionPrinter::Text ExpressionPrinter::format(Scalar value) {
  const std::string dtype(get_name(value.dtype()));
  const auto operand = [&](std::size_t index) {
    const Scalar x = value.operand(index);
    return (is_elementwise(value->op) ? print_node(x) : print(x)).text;
  };
  switch (value->op) {
    case ScalarOp::kLiteral:
      return {format_call(dtype, {print_element(value)})};
    case ScalarOp::kInteger:
      return {format_call(dtype, {format_call("int", {print(value->syms[0])})})};
    case ScalarOp::kLoad: {
      const std::string tensor = get_name_(Value(value->tensor));
      return {fmt::format("{}[{}]", tensor, fmt::join(print(value->syms), ", "))};
    }
    case ScalarOp::kGuard:
      return {format_call("guard", {print(value->syms[0]), operand(0), operand(1)})};
    case ScalarOp::kChecked: {
      const std::string error =
          value->bits == 0 ? quote_string(value->message) : fmt::to_string(value->bits);
      return {format_call("checked", {operand(0), operand(1), error})};
    }
    case ScalarOp::kCast:
      return {format_call(dtype, {operand(0)})};
    case ScalarOp::kBitcast:
      return {format_call("bitcast", {operand(0), dtype})};
    case ScalarOp::kReduce:
      return {fmt::format("%reduce({}) {}", get_traits(value->combiner).mnemonic,
                          print_region(value->syms, value->operands))};
    case ScalarOp::kContract:
    case ScalarOp::kAttention:
      return {fmt::format("%{}{} {}", get_traits(value->op).mnemonic,
                          print_contraction(value->contraction),
                          print_region(value->syms, value->operands))};
    default:
      return format_operation(value);
  }
}

ExpressionPrinter::Text ExpressionPrinter::format_operation(Scalar value) {
  const std::string_view infix = get_infix(value);
  // The other operands adopt the type of one. A condition has its own.
  const std::span typed = std::span(value->operands).subspan(value.is(ScalarOp::kSelect) ? 1 : 0);
  const bool has_type = !std::ranges::all_of(typed, needs_no_type);
  std::vector<std::string> operands;
  for (const Scalar operand : value->operands) {
    const Text text =
        has_type && needs_no_type(operand) ? Text{print_element(operand)} : print_node(operand);
    operands.push_back(infix.empty() ? text.text : text.operand());
  }
  if (infix.empty()) return {format_call(get_traits(value->op).mnemonic, operands)};
  return {fmt::format("{} {} {}", operands[0], infix, operands[1]), true};
}

}  // namespace lithe::text
