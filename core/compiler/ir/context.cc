#include "core/compiler/ir/context.h"

#include <cassert>
#include <tuple>
#include <utility>

namespace lithe::ir {
namespace {

thread_local Context* current_context = nullptr;

template <class T>
std::size_t combine_hashes(std::size_t seed, const std::vector<T>& values) {
  for (const T& value : values) seed = combine_hash(seed, value.hash());
  return seed;
}

auto get_key(const Atom& atom) {
  return std::tie(atom.kind, atom.operands, atom.source, atom.scalar, atom.ordinal, atom.range);
}

auto get_key(const ScalarNode& node) {
  return std::tie(node.op, node.dtype, node.operands, node.syms, node.tensor, node.bits,
                  node.combiner, node.adopts_type, node.contraction, node.message);
}

}  // namespace

std::size_t StructuralKey::operator()(const Atom& atom) const {
  std::size_t seed = combine_hashes(std::to_underlying(atom.kind), atom.operands);
  if (atom.source != nullptr) seed = combine_hash(seed, atom.source->id);
  if (atom.scalar != nullptr) seed = combine_hash(seed, atom.scalar->id);
  return combine_hash(seed, static_cast<std::size_t>(atom.ordinal));
}

std::size_t StructuralKey::operator()(const Polynomial& polynomial) const {
  std::size_t seed = 0;
  for (const Term& term : polynomial.terms) {
    seed = combine_hash(seed, static_cast<std::size_t>(term.coefficient));
    for (const Atom* factor : term.factors) seed = combine_hash(seed, factor->id);
  }
  return seed;
}

std::size_t StructuralKey::operator()(const ScalarNode& node) const {
  std::size_t seed =
      combine_hash(static_cast<std::size_t>(node.op) << 8U, static_cast<int>(node.dtype));
  if (node.tensor != nullptr) seed = combine_hash(seed, node.tensor->id);
  return combine_hash(combine_hashes(combine_hashes(seed, node.operands), node.syms), node.bits);
}

bool StructuralKey::operator()(const Atom& a, const Atom& b) const {
  return get_key(a) == get_key(b);
}

bool StructuralKey::operator()(const Polynomial& a, const Polynomial& b) const {
  return a.terms == b.terms;
}

bool StructuralKey::operator()(const ScalarNode& a, const ScalarNode& b) const {
  return get_key(a) == get_key(b);
}

Context::Context() : outer_(std::exchange(current_context, this)) {}

Context::~Context() { current_context = outer_; }

Context& Context::current() {
  assert(current_context != nullptr);
  return *current_context;
}

}  // namespace lithe::ir
