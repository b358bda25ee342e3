// A GEMM with N = 1 or M <= 2 is bound by memory, so packing an rhs that is not constant costs more
// than the GEMM does. Where M or N is dynamic, the program selects between the microkernel and a
// plain reduction at run time. Attention for one or two queries would likewise leave most of the
// microkernel's lanes empty.

#include <algorithm>

#include "core/compiler/ir/edit.h"
#include "core/compiler/lowering/lowering.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;

constexpr std::int64_t kMinSplitColumnCount = 256;
// The number of rhs rows read together, each of which is one stream for the hardware prefetcher.
constexpr std::int64_t kStreamCount = 8;
// The partitions of K: as many as the threads that memory bandwidth can serve.
constexpr std::int64_t kPartitionCount = 4;

// Stores a weight that only the K indices index in their order, so that it is read in vectors.
Scalar reorder_along_k(Scalar operand, Index k_indices, const ConstantAnalysis& constants) {
  if (!operand.is(kLoad) || !constants.is_folded(Tensor(operand->tensor)) ||
      operand->indices.size() != k_indices.size() ||
      !std::ranges::all_of(k_indices, [&](Sym index) { return operand.depends_on(index); })) {
    return operand;
  }
  return materialize(operand, k_indices, Layout::kFixed);
}

// Summing whole columns of a wide rhs would touch a cache line of every row for each vector. This
// adds kStreamCount rows at a time to the partial sums of each partition instead.
Scalar split_gemv_reduction(Scalar sum, const Map& map, Sym column) {
  if (sum->syms.size() != 1 || !is_contiguous(sum, column) || get_byte_width(sum.dtype()) < 4 ||
      less(get_extent(column), kMinSplitColumnCount) == 1) {
    return sum;
  }
  const Sym k_extent = get_extent(sum->syms[0]);
  const auto get_term = [&](Sym k) { return substitute(sum.operand(0), sum->syms[0], k); };
  const Sym step_count = k_extent / (kPartitionCount * kStreamCount);
  const Indices split_k = make_indices(Shape{kPartitionCount, step_count});
  const Sym first_k = (split_k[0] * step_count + split_k[1]) * kStreamCount;
  Scalar update = get_term(first_k);
  for (std::int64_t k = 1; k < kStreamCount; ++k) update = update + get_term(first_k + k);
  const Indices target = join({{split_k[0]}, map.indices});
  Indices update_indices = target;
  update_indices.insert(std::ranges::find(update_indices, column), split_k[1]);
  const Type type = make_tensor_type(sum.dtype(), get_extents(target));
  const Scatter scatter{{target, literal(sum.dtype(), 0)}, {update_indices, update}, target, kAdd};
  const Tensor partial_sums = append(scatter, std::span(&type, 1)).results[0];
  Scalar total = reduce(kAdd, {k_extent % (kPartitionCount * kStreamCount)}, [&](Index k) {
    return get_term(step_count * kPartitionCount * kStreamCount + k[0]);
  });
  for (std::int64_t k = 0; k < kPartitionCount; ++k) {
    total = total + partial_sums[replace_at(target, 0, k)];
  }
  return total;
}

// Separate Maps for the scores and the softmax, which vectorize along K and along the keys.
Scalar decompose_attention(Scalar attention, const Map& map, const ConstantAnalysis& constants) {
  const Sym key = attention->syms[0];
  const Scalar contraction = find_nodes(kContract, attention)[0];
  Scalar term =
      cast(replace(attention.operand(0), contraction, lower_to_reduction(contraction, constants)),
           DType::kF32);
  Indices indices = map.indices;
  std::erase_if(indices, [&](Sym index) { return !term.depends_on(index); });
  indices.push_back(key);
  const auto store = [&](Scalar x) { return append_map({indices, x, Layout::kFixed})[indices]; };
  const auto reduce_keys = [&](ScalarOp combiner, Scalar x) {
    return reduce(combiner, {get_extent(key)}, [&](Index k) { return substitute(x, key, k[0]); });
  };
  term = store(term);
  term = store(exp(term - reduce_keys(kMax, term)));
  term = store(term * (1 / reduce_keys(kAdd, term)));
  return cast(reduce_keys(kAdd, term * cast(attention.operand(1), DType::kF32)), attention.dtype());
}

// Replaces `node` in the definition of `result` by `make_replacement()` if `condition` is true.
// Returns the tensor that still contains `node`.
Tensor replace_if(Sym condition, Tensor result, Scalar node,
                  const std::function<Scalar()>& make_replacement) {
  Statement& statement = *result->statement;
  Map& map = std::get<Map>(statement.operation);
  const auto make_special_body = [&] { return replace(map.body, node, make_replacement()); };
  if (condition == 1) map.body = make_special_body();
  if (condition.constant()) return result;
  Control branch{.integers = {condition}, .blocks = std::vector<Block>(2)};
  for (Block& block : branch.blocks) {
    const BlockScope scope(block);
    const Scalar body = &block == branch.blocks.data() ? make_special_body() : map.body;
    block.results = {append_map({map.indices, body, map.layout})};
    for (Statement* inner : block.statements) inner->origins = statement.origins;
  }
  const Tensor general = branch.blocks[1].results[0];
  statement.operation = std::move(branch);
  return general;
}

void lower_map(Tensor result, const ConstantAnalysis& constants) {
  const Map map = *result.defined_by<Map>();
  const auto has_few_rows = [&](Scalar rhs) {
    Indices rows = map.indices;
    std::erase_if(rows, [&](Sym index) { return rhs.depends_on(index); });
    return less(count_elements(get_extents(rows)), target::CostModel::kMinRowCountForPacking);
  };
  for (const Scalar attention : find_nodes(kAttention, map.body)) {
    // In self-attention few queries mean few keys, so either form is fast.
    if (std::ranges::contains(get_extents(map.indices), get_extent(attention->syms[0]))) return;
    replace_if(has_few_rows(attention.operand(1)), result, attention,
               [&] { return decompose_attention(attention, map, constants); });
    return;
  }
  const std::vector<Scalar> contractions = find_nodes(kContract, map.body);
  if (contractions.empty()) return;
  const Scalar contraction = contractions[0];
  const std::optional<Sym> column = find_column_index(map, contraction);
  if (!column) return;
  const Scalar rhs = contraction.operand(contraction.operand(0).depends_on(*column) ? 0 : 1);
  const auto is_weight = [&](Scalar load) { return constants.is_constant(Tensor(load->tensor)); };
  if (std::ranges::all_of(find_nodes(kLoad, rhs), is_weight)) return;
  const Scalar reduction = lower_to_reduction(contraction, constants);
  const Sym is_gemv = has_few_rows(rhs);
  result = replace_if(is_gemv, result, contraction,
                      [&] { return split_gemv_reduction(reduction, map, *column); });
  if (is_gemv == 1) return;
  replace_if(equal(get_extent(*column), 1), result, contraction,
             [&] { return substitute(reduction, *column, 0); });
}

}  // namespace

std::optional<Sym> find_column_index(const Map& map, Scalar contraction) {
  const std::optional<Sym> column = find_innermost_index(map);
  const bool is_column = column && contraction.operand(0).depends_on(*column) !=
                                       contraction.operand(1).depends_on(*column);
  return is_column ? column : std::nullopt;
}

Scalar lower_to_reduction(Scalar contraction, const ConstantAnalysis& constants) {
  const Scalar rhs = reorder_along_k(contraction.operand(1), contraction->syms, constants);
  return make({.op = kReduce,
               .dtype = contraction.dtype(),
               .operands = {contraction.operand(0) * rhs},
               .syms = contraction->syms});
}

void lower_gemv(Module& module, const PassContext& /*context*/) {
  const ConstantAnalysis constants = analyze_constants(module);
  // The Maps that this pass creates are not lowered again.
  ValueSet original;
  edit_maps(module, [&](Map& /*map*/, Tensor result) { original.insert(result); });
  edit_maps(module, [&](Map& /*map*/, Tensor result) {
    if (original.contains(result)) lower_map(result, constants);
  });
}

}  // namespace lithe::lowering
