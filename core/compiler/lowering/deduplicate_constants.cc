#include "core/compiler/lowering/deduplicate_constants.h"

#include <algorithm>
#include <map>

#include "core/compiler/ir/kernel.h"

namespace lithe::lowering {
namespace {

using Key = std::vector<std::size_t>;

Scalar redirect_load(ScalarNode node, const ValueMap<Tensor>& replacements) {
  if (node.op == ScalarOp::kLoad && replacements.contains(Tensor(node.tensor))) {
    node.tensor = replacements.at(Tensor(node.tensor)).node();
  }
  return make(std::move(node));
}

// Equal for two Maps that differ only in their loop indices and in equivalent operands.
Key make_key(const Map& map, Tensor result, const ValueMap<Tensor>& representatives) {
  std::int64_t index_count = 0;
  Rewriter canonicalize({
      .atom = [&](const Atom& atom) -> std::optional<Sym> {
        if (atom.kind != AtomKind::kIndex) return std::nullopt;
        return make_canonical_index(index_count++, atom.operands[0], atom.range);
      },
      .build = [&](ScalarNode node) { return redirect_load(std::move(node), representatives); },
  });
  Key key{std::to_underlying(map.layout), map.unrolled_count};
  for (const Indices& syms : {result.shape(), map.indices, map.store_indices}) {
    key.push_back(syms.size());
    for (const Sym sym : canonicalize(syms)) key.append_range(get_identity(sym));
  }
  key.push_back(canonicalize(map.body).hash());
  return key;
}

}  // namespace

bool is_computed_at_load(const Map& map) {
  return map.layout != Layout::kAny || has_contraction(map.body);
}

void deduplicate_constants(Module& module, const ConstantAnalysis& constants) {
  std::map<Key, Tensor> first_by_key;
  // For each constant Map that cannot fail, the first equal one. One that fails stays in its block.
  ValueMap<Tensor> representatives;
  ValueMap<Tensor> replacements;
  edit_maps(module, [&](Map& map, Tensor result) {
    const auto cannot_fail = [&](Value operand) {
      return operand.defined_by<Constant>() != nullptr || representatives.contains(operand);
    };
    if (!constants.is_constant(result) || contains_op(ScalarOp::kChecked, map.body) ||
        !std::ranges::all_of(get_operands(*result->statement), cannot_fail)) {
      return;
    }
    const Key key = make_key(map, result, representatives);
    const Tensor first = representatives[result] = first_by_key.emplace(key, result).first->second;
    if (first != result && (constants.is_folded(result) || is_computed_at_load(map))) {
      replacements[result] = first;
    }
  });
  edit_statements(module, [&](Statement& statement) {
    const auto is_replaced = [&](Value operand) { return replacements.contains(operand); };
    if (!is_kernel(statement.operation) ||
        std::ranges::none_of(get_operands(statement), is_replaced)) {
      return;
    }
    Rewriter({.build = [&](ScalarNode node) {
      return redirect_load(std::move(node), replacements);
    }}).apply(statement.operation);
  });
  passes::remove_dead_code(module);
}

}  // namespace lithe::lowering
