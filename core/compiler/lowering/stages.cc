#include "core/compiler/lowering/stages.h"

#include <ranges>

#include "core/compiler/ir/edit.h"
#include "core/compiler/ir/kernel.h"

namespace lithe::lowering {
namespace {

using namespace ir;

Stage make_stage(const Map& map, Tensor result) {
  Sym is_in_bounds = 1;
  for (const auto [index, extent] : std::views::zip(map.store_indices, result.shape())) {
    is_in_bounds = logical_and(is_in_bounds, less(index, extent));
  }
  const Sym address = flatten(map.get_store_indices(), result.shape());
  return {map.indices, map.unrolled_count, {result, address, map.body, is_in_bounds}};
}

StageList make_tiled_stages(const Control& tiles, Tensor result) {
  const std::vector<Statement*>& statements = tiles.blocks[0].statements;
  const auto axis_count = static_cast<std::size_t>(tiles.integers[0].offset());
  const Sym height = tiles.integers[1];
  const Shape tiled_shape = slice(statements[0]->results[0].shape(), 0, axis_count);
  const Sym row_count = tiled_shape.back();

  StageList list{.tile_counts =
                     replace_at(tiled_shape, axis_count - 1, ceil_div(row_count, height))};
  for (std::size_t axis = 0; axis < axis_count; ++axis) {
    list.tile_indices.push_back(make_tile_index(axis));
  }
  const Indices origin =
      replace_at(list.tile_indices, axis_count - 1, list.tile_indices.back() * height);
  const auto get_row_size = [&](Tensor x) {
    return count_elements(slice(x.shape(), axis_count, x.rank()));
  };
  // An intermediate's buffer contains the rows of one tile.
  const auto to_buffer_address = [&](Tensor intermediate, Sym address) {
    return address - flatten(origin, tiled_shape) * get_row_size(intermediate);
  };

  Tensor intermediate;
  for (const Statement* statement : statements) {
    const bool is_last = statement == statements.back();
    Stage stage =
        make_stage(std::get<Map>(statement->operation), is_last ? result : statement->results[0]);
    Store& store = stage.store;
    store.value = Rewriter({.before = [&](Scalar node) -> std::optional<Scalar> {
      if (!intermediate || node->tensor != intermediate.node()) return std::nullopt;
      return list.stages.back().store.buffer[{to_buffer_address(intermediate, get_address(node))}];
    }})(store.value);
    if (!is_last) {
      intermediate = store.buffer;
      store.address = to_buffer_address(intermediate, store.address);
      store.buffer =
          make_buffer(intermediate.dtype(), min(height, row_count) * get_row_size(intermediate));
    }
    const std::span tiled = std::span(stage.indices).subspan(stage.unrolled_count, axis_count);
    const Sym row = make_index(max(min(row_count - origin.back(), height), 1));
    store = substitute_stores({store}, Indices(std::from_range, tiled),
                              replace_at(origin, axis_count - 1, origin.back() + row))[0];
    std::ranges::fill(tiled, 0);
    tiled.back() = row;
    list.stages.push_back(stage);
  }
  return list;
}

}  // namespace

StageList make_stages(const Statement& statement) {
  if (const auto* map = std::get_if<Map>(&statement.operation)) {
    return {.stages = {make_stage(*map, statement.results[0])}};
  }
  return make_tiled_stages(std::get<Control>(statement.operation), statement.results[0]);
}

}  // namespace lithe::lowering
