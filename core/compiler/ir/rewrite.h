// Traversing and rebuilding expressions. Each shared subexpression is visited once.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/compiler/ir/module.h"
#include "core/compiler/ir/post_order.h"

namespace lithe::ir {

// Rebuilds expressions from the leaves up, simplifying as it goes.
class Rewriter {
 public:
  struct Rules {
    // Receives an atom before its operands are rewritten, and may replace it.
    std::function<std::optional<Sym>(const Atom&)> atom;
    // The same for a scalar.
    std::function<std::optional<Scalar>(Scalar)> before;
    // Receives a node whose operands are rewritten, and builds it. The default is `make`.
    std::function<Scalar(ScalarNode)> build;
  };

  explicit Rewriter(Rules rules) : rules_(std::move(rules)) {}

  Sym rewrite(const Atom& atom);
  Sym operator()(Sym value);
  Scalar operator()(Scalar value);
  std::vector<Sym> operator()(std::span<const Sym> values);
  std::vector<Scalar> operator()(std::span<const Scalar> values);
  // Rewrites the expressions of a Map, a Prefix or a Scatter in place.
  void apply(Operation& operation);

 private:
  void rewrite_reachable(ExpressionNode root);
  bool try_replace(const Atom* atom);
  bool try_replace(Scalar value);
  std::optional<Scalar> find_taken_operand(Scalar value);
  void rebuild_node(const Atom* atom);
  void rebuild_node(Scalar value);

  Rules rules_;
  std::unordered_map<const Atom*, Sym> atoms_;
  std::unordered_map<Scalar, Scalar, Hash> scalars_;
};

// Replaces each atom of `from` by the corresponding entry of `to`. Constants in `from` are skipped.
template <class Expression>
Expression substitute(Expression value, std::span<const Sym> from, std::span<const Sym> to);
template <class Expression>
Expression substitute(Expression value, Sym from, Sym to) {
  return substitute(std::move(value), std::span(&from, 1), std::span(&to, 1));
}
Scalar replace(Scalar value, Scalar from, Scalar to);
// The element of a Map at an index.
Scalar get_element(const Map& map, std::span<const Sym> index);

// The distinct nodes of expressions, operands first.
struct ExpressionNodes {
  std::vector<Scalar> scalars;
  std::vector<const Atom*> atoms;
};
ExpressionNodes collect_nodes(std::span<const Scalar> scalars, std::span<const Sym> syms = {});
ExpressionNodes collect_nodes(const Operation& operation);
std::vector<Scalar> collect_scalars(Scalar value);
std::vector<const Atom*> collect_atoms(Sym value);
// The nodes of one operation, operands first.
std::vector<Scalar> find_nodes(ScalarOp op, Scalar value);
bool contains_op(ScalarOp op, Scalar value);

}  // namespace lithe::ir
