// A microkernel reads the rhs in vectors along N. Each tensor in the rhs is therefore copied into
// panels, [batch][N / 16][K / k_group][16][k_group], by an ordinary Map. That Map folds if the
// tensor is a weight, and otherwise runs before the GEMM.

#include <algorithm>

#include "core/compiler/ir/edit.h"
#include "core/compiler/ir/loops.h"
#include "core/compiler/lowering/lowering.h"
#include "core/compiler/target/microkernels.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;

// Low-precision weights stay in their own type: the Maps that convert or dequantize them are
// inlined into the rhs.
Scalar inline_decoding(Scalar rhs, const ConstantAnalysis& constants) {
  const auto is_decoding = [&](Tensor tensor) {
    const Map* map = tensor.defined_by<Map>();
    const auto is_plain = [](Scalar x) {
      return is_elementwise(x->op) || has_category(x->op, OpCategory::kLeaf);
    };
    return constants.expanding.contains(tensor) && map != nullptr && map->layout == Layout::kAny &&
           std::ranges::all_of(collect_scalars(map->body), is_plain);
  };
  while (true) {
    const Scalar inlined = inline_loads(rhs, is_decoding);
    if (inlined == rhs) return rhs;
    rhs = inlined;
  }
}

// Splits a K group off the last K index, if a microkernel for these types has one and the lhs
// elements of each group are contiguous and aligned. Packing makes the rhs elements so.
void split_k_group(ScalarNode& node, Sym column) {
  const int k_group = target::get_k_group(node.contraction);
  const Sym k = node.syms.back();
  const auto is_cast_load = [&](Scalar operand) {
    return operand.is(kCast) && operand.operand(0).is(kLoad);
  };
  if (k_group == 1 || get_extent(k) % k_group != 0 ||
      !std::ranges::all_of(node.operands, is_cast_load) || !node.operands[1].depends_on(column)) {
    return;
  }
  const Indices split_k = make_indices(Shape{get_extent(k) / k_group, k_group});
  if (node.syms.size() == 1 && split_k[0].constant()) return;
  const std::vector<Scalar> operands =
      substitute(node.operands, k, split_k[0] * k_group + split_k[1]);
  const Sym group_address = get_address(operands[0].operand(0)) - split_k[1];
  if (group_address.depends_on(split_k[1]) || group_address % k_group != 0) return;
  node.operands = operands;
  node.syms = join({slice(node.syms, 0, node.syms.size() - 1), split_k});
  node.contraction.k_group = k_group;
}

// Appends the Map that packs the tensor of `load`, and returns the same element of its result.
Scalar pack_load(Scalar load, Indices batch, Indices k_indices, Sym column,
                 const Indices& k_group) {
  const auto is_unused = [&](Sym index) { return index == column || !load.depends_on(index); };
  std::erase_if(batch, is_unused);
  std::erase_if(k_indices, is_unused);
  const Sym column_count = get_extent(column);
  const Indices load_indices =
      join({batch, {column / kPanelColumnCount}, k_indices, {column % kPanelColumnCount}, k_group});
  const Shape shape = join({get_extents(batch),
                            {ceil_div(column_count, kPanelColumnCount)},
                            get_extents(k_indices),
                            {kPanelColumnCount},
                            get_extents(k_group)});
  const Indices indices = make_indices(shape);
  const std::size_t lane_axis = indices.size() - 1 - k_group.size();
  const Sym source_column = indices[batch.size()] * kPanelColumnCount + indices[lane_axis];
  const Indices source_indices =
      join({replace_at(slice(indices, 0, lane_axis), batch.size(), source_column),
            slice(indices, lane_axis + 1, indices.size())});
  const Scalar element =
      substitute(load, join({batch, {column}, k_indices, k_group}), source_indices);
  const Scalar body = guard(less(source_column, column_count), element, 0);
  return append_map({indices, body, Layout::kFixed})[load_indices];
}

Scalar pack_contraction(Scalar contraction, const Map& map, Sym column,
                        const ConstantAnalysis& constants) {
  ScalarNode node = *contraction;
  if (node.operands[0].depends_on(column)) {
    std::swap(node.operands[0], node.operands[1]);
    std::swap(node.contraction.lhs_type, node.contraction.rhs_type);
  }
  node.operands[1] = inline_decoding(node.operands[1], constants);
  split_indices(node.syms, node.operands, 2);
  split_k_group(node, column);
  const std::size_t k_count = node.syms.size() - (node.contraction.k_group > 1 ? 1 : 0);
  node.operands[1] = Rewriter({.before = [&](Scalar x) -> std::optional<Scalar> {
    if (!x.is(kLoad) || !x.depends_on(column)) return std::nullopt;
    return pack_load(x, map.indices, slice(node.syms, 0, k_count), column,
                     slice(node.syms, k_count, node.syms.size()));
  }})(node.operands[1]);
  node.contraction.rhs_layout = Contraction::RhsLayout::kPanels;
  return make(node);
}

// Stores an epilogue's per-column constant contiguously, if it would otherwise be gathered.
Scalar make_contiguous(Scalar load, Sym column, const ConstantAnalysis& constants) {
  if (load->indices != IndexSet{column.atom()} || get_stride(get_address(load), column) == 1 ||
      !constants.is_folded(Tensor(load->tensor)) || !get_extent(column).constant()) {
    return load;
  }
  return materialize(load, {column}, Layout::kFixed);
}

void pack_map(Map& map, const ConstantAnalysis& constants) {
  if (contains_op(kAttention, map.body)) return;
  for (const Scalar contraction : find_nodes(kContract, map.body)) {
    const std::optional<Sym> column = find_column_index(map, contraction);
    if (!column) {
      map.body = replace(map.body, contraction, lower_to_reduction(contraction, constants));
      continue;
    }
    const Scalar packed = pack_contraction(contraction, map, *column, constants);
    map.body = Rewriter({.before = [&](Scalar x) -> std::optional<Scalar> {
      if (x == contraction) return packed;
      return x.is(kLoad) ? std::optional(make_contiguous(x, *column, constants)) : std::nullopt;
    }})(map.body);
  }
}

}  // namespace

void pack_operands(Module& module, const PassContext& /*context*/) {
  const ConstantAnalysis constants = analyze_constants(module);
  edit_maps(module, [&](Map& map, Tensor /*result*/) { pack_map(map, constants); });
}

}  // namespace lithe::lowering
