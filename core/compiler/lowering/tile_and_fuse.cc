// Runs a group of adjacent Maps one tile of rows at a time, so that the intermediate tensors stay
// in each thread's cache and are never stored whole. A group is a stencil, a GEMM with small
// weights and possibly Winograd's output transform, or else the steps of a softmax.
//
// With larger weights, Winograd's three Maps run in sequential tiles instead. That bounds their
// intermediates, which can be 50 times the size of the input.

#include <algorithm>
#include <ranges>

#include "core/compiler/lowering/lowering.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;
using Group = std::vector<Statement*>;

// A multiple of every microkernel's MR, and large enough to amortize reading the weights.
constexpr std::int64_t kRowMultiple = 24;
// One GEMM row block, so that tiling does not add reads of the weights.
constexpr std::int64_t kSequentialRowMultiple = 72;
// The size of the intermediates over that of the input and the result: 2.25 for F(4 x 4, 3 x 3).
// Untiled Maps compile faster, since convolutions that differ in their epilogue share kernels.
constexpr double kMaxUntiledExpansion = 3;

const Map& get_map(const Statement& statement) { return std::get<Map>(statement.operation); }

bool is_stencil(const Map& map) {
  const auto is_window = [](Scalar node) {
    return get_static_shape(get_extents(node->syms)) && contains_op(kGuard, node);
  };
  return !has_contraction(map.body) &&
         (map.unrolled_count > 0 || std::ranges::any_of(find_nodes(kReduce, map.body), is_window));
}

bool is_gemm(const Map& map) {
  return find_nodes(kContract, map.body).size() == 1 && !contains_op(kAttention, map.body);
}

bool is_small_gemm(const Map& map, const target::CostModel& cost_model) {
  if (!is_gemm(map)) return false;
  const Scalar contraction = find_nodes(kContract, map.body)[0];
  double rhs_bytes = 0;
  for (const Scalar load : find_nodes(kLoad, contraction.operand(1))) {
    rhs_bytes += estimate_bytes(Tensor(load->tensor));
  }
  return rhs_bytes <= static_cast<double>(cost_model.get_max_fused_weight_bytes()) &&
         get_byte_width(contraction.dtype()) <= 4;
}

// Whether each element needs a reduction of its row, as in a step of a softmax.
bool broadcasts_row_reduction(const Map& map) {
  const std::vector<Scalar> reductions = find_nodes(kReduce, map.body);
  const auto varies_in_row = [&](Scalar node) { return node.depends_on(map.indices.back()); };
  return map.unrolled_count == 0 && !has_contraction(map.body) && !map.indices.back().constant() &&
         !reductions.empty() && std::ranges::none_of(reductions, varies_in_row);
}

// An image is tiled by rows within each batch element. Winograd's tiles have one axis for both.
std::size_t count_tiled_axes(const Map& first) {
  if (broadcasts_row_reduction(first)) return first.indices.size() - 1;
  return first.unrolled_count > 0 ? 1 : 2;
}

// Whether the consumer's first `axis_count` loop indices are the first indices of all its loads of
// `source`, with the same extents. At least one axis of each must remain.
bool reads_own_rows(const Map& consumer, Tensor source, std::size_t axis_count) {
  const Indices rows = slice(consumer.indices, consumer.unrolled_count, consumer.indices.size());
  if (axis_count >= std::min(source.rank(), rows.size())) return false;
  const Indices tiled = slice(rows, 0, axis_count);
  return get_extents(tiled) == slice(source.shape(), 0, axis_count) &&
         std::ranges::all_of(find_nodes(kLoad, consumer.body), [&](Scalar load) {
           return load->tensor != source.node() || slice(load->syms, 0, axis_count) == tiled;
         });
}

bool can_fuse(const Statement& producer, const Statement& consumer,
              const target::CostModel& cost_model) {
  const auto* from = std::get_if<Map>(&producer.operation);
  const auto* to = std::get_if<Map>(&consumer.operation);
  if (from == nullptr || to == nullptr || to->indices.size() < 2 || from->indices.size() < 2) {
    return false;
  }
  const bool starts_group = (is_stencil(*from) && is_small_gemm(*to, cost_model)) ||
                            (from->unrolled_count > 0 && is_gemm(*to)) ||
                            (broadcasts_row_reduction(*from) && broadcasts_row_reduction(*to));
  if (!starts_group && !(is_gemm(*from) && to->unrolled_count > 0)) return false;
  const std::size_t axis_count = count_tiled_axes(starts_group ? *from : *to);
  const Indices rows = slice(from->indices, from->unrolled_count, from->indices.size());
  return rows.size() > axis_count && reads_own_rows(*to, producer.results[0], axis_count) &&
         slice(rows, 0, axis_count) == slice(from->get_store_indices(), 0, axis_count) &&
         !rows[axis_count - 1].constant();
}

// The number of indices of the last tiled axis in one tile.
Sym select_tile_height(const Group& group, std::size_t axis_count,
                       const target::CostModel& cost_model) {
  const Tensor first = group[0]->results[0];
  const Shape row_shape = slice(first.shape(), axis_count, first.rank());
  const Sym row_bytes = count_elements(row_shape) * get_byte_width(first.dtype());
  if (!has_contraction(get_map(*group[1]).body)) {
    return max(cost_model.get_elementwise_row_tile_bytes() / max(row_bytes, 1), 1);
  }
  const Sym gemm_row_count =
      axis_count == 1 ? 1 : count_elements(slice(row_shape, 0, row_shape.size() - 1));
  const Sym multiple = ceil_div(kRowMultiple, max(gemm_row_count, 1));
  return max(cost_model.get_gemm_row_tile_bytes() / max(row_bytes * multiple, 1), 1) *
         max(multiple, 1);
}

Sym select_sequential_tile_height(const Group& group) {
  Sym row_bytes = 0;
  for (const Statement* statement : std::span(group).first(group.size() - 1)) {
    const Tensor x = statement->results[0];
    row_bytes =
        row_bytes + count_elements(slice(x.shape(), 1, x.rank())) * get_byte_width(x.dtype());
  }
  const Sym block_bytes = max(row_bytes * kSequentialRowMultiple, 1);
  return max(target::CostModel::kSequentialTileBytes / block_bytes, 1) * kSequentialRowMultiple;
}

bool has_large_intermediates(const Group& group) {
  double intermediate_bytes = 0;
  for (const Statement* statement : std::span(group).first(group.size() - 1)) {
    intermediate_bytes += estimate_bytes(statement->results[0]);
  }
  double operand_bytes = estimate_bytes(group.back()->results[0]);
  for (const Value input : get_operands(*group[0])) operand_bytes += estimate_bytes(input);
  return intermediate_bytes > kMaxUntiledExpansion * operand_bytes;
}

// The tiled block, without its statements. There is none if one tile would cover a sequential
// group.
std::optional<Control> select_tiling(const Group& group, const target::CostModel& cost_model) {
  if (group.size() == 1) return std::nullopt;
  const std::size_t axis_count = count_tiled_axes(get_map(*group[0]));
  const Map& second = get_map(*group[1]);
  Control tiles{.kind = Control::Kind::kParallelTiles,
                .integers = {static_cast<std::int64_t>(axis_count)},
                .blocks = std::vector<Block>(1)};
  if (!is_gemm(second) || is_small_gemm(second, cost_model)) {
    tiles.integers.push_back(select_tile_height(group, axis_count, cost_model));
    return tiles;
  }
  if (!has_large_intermediates(group)) return std::nullopt;
  tiles.kind = Control::Kind::kSequentialTiles;
  const Sym height = tiles.integers.emplace_back(select_sequential_tile_height(group));
  return less(height, group[0]->results[0].shape()[0]) == 0 ? std::nullopt : std::optional(tiles);
}

// Turns the group's last statement into the tiled block.
void fuse_group(const Group& group, Control tiles) {
  Statement& last = *group.back();
  Block& block = tiles.blocks[0];
  block.statements.assign(group.begin(), group.end() - 1);
  for (const Statement* earlier : std::views::reverse(block.statements)) {
    inherit_origins(last, *earlier);
  }
  const BlockScope scope(block);
  block.results = append(last.operation, {&last.results[0].type(), 1}).results;
  last.operation = std::move(tiles);
}

}  // namespace

void tile_and_fuse(Module& module, const PassContext& context) {
  const target::CostModel& cost_model = context.variant.cost_model;
  Consumers consumers = find_consumers(module);
  const auto extends = [&](const Group& group, Statement* next) {
    const Statement& last = *group.back();
    // An output transform can only end a group that a stencil and a GEMM have started.
    return is_kernel(last.operation) && consumers[last.results[0]] == std::vector{next} &&
           can_fuse(last, *next, cost_model) &&
           (group.size() > 1) == (get_map(*next).unrolled_count > 0);
  };
  for_each_block(module, [&](Block& block) {
    std::vector<Group> groups;
    for (Statement* statement : std::exchange(block.statements, {})) {
      if (groups.empty() || !extends(groups.back(), statement)) groups.emplace_back();
      groups.back().push_back(statement);
    }
    for (const Group& group : groups) {
      const std::optional<Control> tiles = select_tiling(group, cost_model);
      if (tiles) fuse_group(group, *tiles);
      block.statements.append_range(std::span(group).last(tiles ? 1 : group.size()));
    }
  });
}

}  // namespace lithe::lowering
