#include "core/compiler/onnx/satisfiability.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/base/error.h"
#include "core/compiler/ir/rewrite.h"
#include "core/compiler/ir/shape.h"
#include "core/compiler/ops/control_flow.h"

namespace lithe::importer {
namespace {

using namespace ir;

// Each round applies all facts of the previous one to all conditions. The limit keeps the cost
// linear in the number of checks.
constexpr int kMaxRoundCount = 8;

// What each atom is known to equal.
using Facts = std::unordered_map<const Atom*, Sym>;

bool is_leaf(const Atom& atom) {
  return atom.kind == AtomKind::kDimension || atom.kind == AtomKind::kElement;
}

// The leaf atom of `term`, if the term is that atom or its negation.
const Atom* find_unit_leaf(const Term& term) {
  const bool is_unit =
      term.factors.size() == 1 && (term.coefficient == 1 || term.coefficient == -1);
  return is_unit && is_leaf(*term.factors[0]) ? term.factors[0] : nullptr;
}

// From `value` == 0, solves for a leaf atom. Substituting a sum of more terms could grow the
// conditions exponentially.
void add_equality(Sym value, Facts& facts) {
  if (value.terms().size() > 2) return;
  for (const Term& term : value.terms()) {
    const Atom* leaf = find_unit_leaf(term);
    if (leaf == nullptr) continue;
    facts.try_emplace(leaf, Sym::of(*leaf) - term.coefficient * value);
    return;
  }
}

// From `value` > 0, narrows the range of its only atom.
void add_bound(Sym value, Facts& facts) {
  const Atom* leaf = value.terms().size() == 1 ? find_unit_leaf(value.terms()[0]) : nullptr;
  if (leaf == nullptr) return;
  Atom narrowed = *leaf;
  if (value.terms()[0].coefficient > 0) {
    narrowed.range.low = 1 - value.offset();
  } else {
    narrowed.range.high = value.offset() - 1;
  }
  facts.try_emplace(
      leaf, narrowed.range.low == narrowed.range.high ? Sym(narrowed.range.low) : intern(narrowed));
}

// Records what follows from a true `condition`.
void add_facts(Sym condition, Facts& facts) {
  if (const Atom* negated = (1 - condition).atom()) {
    if (negated->kind == AtomKind::kPositive) add_bound(1 - negated->operands[0], facts);
    if (is_leaf(*negated)) facts.try_emplace(negated, 0);
  }
  if (condition.offset() != 0 || condition.terms().size() != 1) return;
  // A conjunction is a product of conditions, or their minimum.
  for (const Atom* factor : condition.terms()[0].factors) {
    if (factor->kind == AtomKind::kZero) {
      add_equality(factor->operands[0], facts);
    } else if (factor->kind == AtomKind::kPositive) {
      add_bound(factor->operands[0], facts);
    } else if (factor->kind == AtomKind::kMin) {
      for (const Sym operand : factor->operands) add_facts(operand, facts);
    } else if (is_leaf(*factor) && factor->range == Range{0, 1}) {
      facts.try_emplace(factor, 1);
    }
  }
}

bool is_contradictory(std::vector<Sym> conditions) {
  for (int round = 0; round < kMaxRoundCount; ++round) {
    Facts facts;
    for (const Sym condition : conditions) add_facts(condition, facts);
    Rewriter apply_facts({.atom = [&](const Atom& atom) {
      const auto fact = facts.find(&atom);
      return fact == facts.end() ? std::nullopt : std::optional(fact->second);
    }});
    conditions = apply_facts(conditions);
    std::erase(conditions, Sym(1));
    const std::unordered_set<Sym, Hash> remaining(std::from_range, conditions);
    const auto is_false = [&](Sym x) { return x == 0 || remaining.contains(logical_not(x)); };
    if (std::ranges::any_of(conditions, is_false)) return true;
  }
  return false;
}

// The first check in `block` or its nested blocks that replaces an ill-typed branch.
const Check* find_branch_check(const Block& block) {
  for (const Statement* statement : block.statements) {
    const auto* check = std::get_if<Check>(&statement->operation);
    if (check != nullptr && check->message.contains(ops::kFailedBranchMessage)) return check;
    const auto* control = std::get_if<Control>(&statement->operation);
    if (control == nullptr) continue;
    for (const Block& nested : control->blocks) {
      if (const Check* found = find_branch_check(nested)) return found;
    }
  }
  return nullptr;
}

// Whether `block` fails for all inputs that satisfy `conditions`.
bool is_failure_certain(const Block& block, std::vector<Sym> conditions) {
  for (const Statement* statement : block.statements) {
    if (const auto* check = std::get_if<Check>(&statement->operation)) {
      conditions.push_back(check->condition);
    }
  }
  if (is_contradictory(conditions)) return true;
  return std::ranges::any_of(block.statements, [&](const Statement* statement) {
    const auto* control = std::get_if<Control>(&statement->operation);
    if (control == nullptr || std::ranges::none_of(control->blocks, find_branch_check))
      return false;
    const Sym operand = control->integers[0];
    if (control->kind == Control::Kind::kIf) {
      return is_failure_certain(control->blocks[0], join({conditions, {operand}})) &&
             is_failure_certain(control->blocks[1], join({conditions, {logical_not(operand)}}));
    }
    return control->kind == Control::Kind::kFor &&
           is_contradictory(join({conditions, {less_equal(operand, 0)}})) &&
           is_failure_certain(control->blocks[0], conditions);
  });
}

}  // namespace

void require_satisfiable_checks(const ir::Function& function) {
  const Check* check = find_branch_check(function.body);
  if (check == nullptr || !is_failure_certain(function.body, {})) return;
  // The message has no arguments, so formatting it only unescapes its braces.
  fail("the model fails for every input: {}", fmt::format(fmt::runtime(check->message)));
}

}  // namespace lithe::importer
