// Depth-first traversal on a heap-allocated stack. A model controls the depth of its expressions,
// so a recursive traversal could overflow the thread's stack.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "core/compiler/ir/scalar.h"

namespace lithe::ir {

// Visits the nodes of an acyclic graph, operands before their consumers. `enter(node, push)` either
// calls `push` with each operand, in order, and returns true, or returns false to skip the node.
// It must skip the nodes that were already visited.
template <class Node, class Enter, class Visit>
void visit_post_order(Node root, Enter enter, Visit visit) {
  struct Frame {
    Node node;
    bool is_entered = false;
  };
  std::vector<Frame> stack;
  const auto push = [&](Node operand) { stack.push_back({operand}); };
  if (!enter(root, push)) return;
  std::ranges::reverse(stack);
  while (!stack.empty()) {
    const auto [node, is_entered] = stack.back();
    const auto size = std::ssize(stack);
    stack.back().is_entered = true;
    if (!is_entered && enter(node, push)) {
      std::reverse(stack.begin() + size, stack.end());
      continue;
    }
    stack.pop_back();
    if (is_entered) visit(node);
  }
  visit(root);
}

using ExpressionNode = std::variant<const Atom*, Scalar>;

void for_each_atom(Sym value, const auto& visit) {
  for (const Term& term : value.terms()) std::ranges::for_each(term.factors, std::ref(visit));
}

// The atoms of the operands. The scalar of a kRead atom is not included.
void for_each_operand_atom(const Atom& atom, const auto& visit) {
  for (const Sym operand : atom.operands) for_each_atom(operand, visit);
}

void for_each_operand(ExpressionNode node, const auto& visit) {
  if (const Scalar* scalar = std::get_if<Scalar>(&node)) {
    for (const Sym sym : (*scalar)->syms) for_each_atom(sym, visit);
    for (const Scalar operand : (*scalar)->operands) visit(operand);
    return;
  }
  const Atom& atom = *std::get<const Atom*>(node);
  for_each_operand_atom(atom, visit);
  if (atom.scalar != nullptr) visit(Scalar::of(*atom.scalar));
}

// A key for sets and maps of both kinds of node.
inline const void* get_identity(ExpressionNode node) {
  return std::visit([](auto pointer) -> const void* { return &*pointer; }, node);
}

}  // namespace lithe::ir
