// Hashes expressions by their structure. Unlike ids, these hashes do not depend on the order in
// which nodes were created, so they are equal for a module and for its parsed text.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "core/compiler/ir/module.h"
#include "core/compiler/ir/post_order.h"

namespace lithe::ir {

class Fingerprints {
 public:
  struct Leaves {
    // Replaces the hash of a node, whose operands are then ignored. Loop indices need one.
    std::function<std::optional<std::size_t>(ExpressionNode)> hash_node;
    std::function<std::size_t(Value)> hash_value;
  };

  explicit Fingerprints(Leaves leaves) : leaves_(std::move(leaves)) {}

  std::size_t operator()(const Atom& atom);
  std::size_t operator()(Sym value);

 private:
  [[nodiscard]] std::size_t hash_terms(Sym value) const;
  [[nodiscard]] std::size_t hash_operands(const Atom* atom) const;
  [[nodiscard]] std::size_t hash_operands(Scalar value) const;

  Leaves leaves_;
  std::unordered_map<const void*, std::size_t> hashes_;
};

}  // namespace lithe::ir
