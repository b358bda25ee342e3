#include "core/compiler/ir/fingerprint.h"

#include <ranges>

#include "core/compiler/ir/context.h"

namespace lithe::ir {

std::size_t Fingerprints::operator()(const Atom& atom) {
  const auto enter = [&](ExpressionNode node, const auto& push) {
    if (hashes_.contains(get_identity(node))) return false;
    const std::optional<std::size_t> leaf = leaves_.hash_node(node);
    if (leaf) hashes_[get_identity(node)] = combine_hash(1, *leaf);
    if (!leaf) for_each_operand(node, push);
    return !leaf;
  };
  visit_post_order(ExpressionNode(&atom), enter, [&](ExpressionNode node) {
    const std::size_t hash = std::visit([&](auto x) { return hash_operands(x); }, node);
    hashes_[get_identity(node)] = hash;
  });
  return hashes_.at(&atom);
}

std::size_t Fingerprints::operator()(Sym value) {
  for_each_atom(value, [&](const Atom* atom) { (*this)(*atom); });
  return hash_terms(value);
}

// The value of the polynomial at the hashes of its atoms.
std::size_t Fingerprints::hash_terms(Sym value) const {
  std::size_t total = value.offset();
  for (const Term& term : value.terms()) {
    std::size_t product = term.coefficient;
    for (const Atom* factor : term.factors) product *= hashes_.at(factor) | 1U;
    total += product;
  }
  return total;
}

std::size_t Fingerprints::hash_operands(const Atom* atom) const {
  std::size_t total = atom->scalar == nullptr ? atom->ordinal : hashes_.at(atom->scalar);
  if (atom->source != nullptr) total = combine_hash(leaves_.hash_value(Value(atom->source)), total);
  for (const auto [index, operand] : std::views::enumerate(atom->operands)) {
    // Only a division's operands are ordered. The operand of a test for zero may have either sign.
    const std::size_t seed = is_division(*atom) ? index + 2 : 1;
    total += combine_hash(seed, hash_terms(operand));
    if (atom->kind == AtomKind::kZero) total += combine_hash(seed, -hash_terms(operand));
  }
  return combine_hash(combine_hash(1, std::to_underlying(atom->kind) + 2), total);
}

std::size_t Fingerprints::hash_operands(Scalar value) const {
  std::size_t total =
      value.is(ScalarOp::kLoad) ? leaves_.hash_value(Value(value->tensor)) : value->bits;
  total = combine_hash(combine_hash(1, std::to_underlying(value->op) + 2), total);
  for (const Sym sym : value->syms) total = combine_hash(total, hash_terms(sym));
  for (const Scalar operand : value->operands) total = combine_hash(total, hashes_.at(&*operand));
  return total;
}

}  // namespace lithe::ir
