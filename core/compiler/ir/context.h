// The owner of all IR. Each compilation creates one, and it owns everything built on that thread,
// so an operator is a plain expression that needs no builder argument.
#pragma once

#include <deque>
#include <string>
#include <unordered_set>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::ir {

struct Polynomial {
  std::vector<Term> terms;
  Range range;
  IndexSet indices;
  std::uint32_t id = 0;
};

inline std::size_t combine_hash(std::size_t seed, std::size_t value) {
  const std::size_t product = (seed ^ value) * 0x9E3779B97F4A7C15U;
  return product ^ (product >> 29U);
}

// Hashes and compares nodes structurally, ignoring the derived fields.
struct StructuralKey {
  std::size_t operator()(const Atom& atom) const;
  std::size_t operator()(const Polynomial& polynomial) const;
  std::size_t operator()(const ScalarNode& node) const;
  bool operator()(const Atom& a, const Atom& b) const;
  bool operator()(const Polynomial& a, const Polynomial& b) const;
  bool operator()(const ScalarNode& a, const ScalarNode& b) const;
};

struct OpenBlock {
  Block* block;
  std::unordered_set<Sym, Hash> checked_conditions;
};

class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  static Context& current();

  std::unordered_set<Atom, StructuralKey, StructuralKey> atoms;
  std::unordered_set<Polynomial, StructuralKey, StructuralKey> polynomials;
  std::unordered_set<ScalarNode, StructuralKey, StructuralKey> scalars;
  std::deque<ValueNode> values;
  std::deque<Statement> statements;
  std::vector<OpenBlock> open_blocks;
  std::string origin;

 private:
  Context* outer_;
};

}  // namespace lithe::ir
