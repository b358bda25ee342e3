// A convolution becomes three Maps over tiles of its output: the input transform, one GEMM for each
// point of the transformed tile, and the output transform with the epilogue. The weight transform
// expands the weights, and so runs at load time.
//
// The transforms turn one infinity or NaN into a whole tile of them, so the output transform
// computes such a tile again as a direct convolution.

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/edit.h"
#include "core/compiler/lowering/toom_cook.h"
#include "core/compiler/lowering/winograd_tiling.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;
using Scalars = std::vector<Scalar>;
using Transform = std::function<Scalars(const Scalars& line, std::size_t axis)>;

// The instructions of a padding or a ReLU, which cost less to repeat for each tile than to store.
constexpr int kMaxRecomputedCost = 4;

// values[index], as guards that fold when the index is unrolled.
Scalar select_by_index(Sym index, const Scalars& values) {
  Scalar selected = values.back();
  for (std::int64_t i = std::ssize(values) - 1; i-- > 0;) {
    selected = guard(equal(index, i), values[i], selected);
  }
  return selected;
}

// The element at `result_index` of `transform`, applied along each axis of a block of this shape.
Scalar transform_block(const ElementFunction& block, const Shape& shape, Index result_index,
                       const Transform& transform, const Indices& outer_index = {}) {
  const std::size_t axis = outer_index.size();
  if (axis == shape.size()) return block(outer_index);
  Scalars line;
  for (std::int64_t i = 0; i < shape[axis].offset(); ++i) {
    line.push_back(
        transform_block(block, shape, result_index, transform, join({outer_index, {i}})));
  }
  return line.size() == 1 ? line[0] : select_by_index(result_index[axis], transform(line, axis));
}

bool is_cheap_to_recompute(const Map* map) {
  if (map == nullptr || !map->store_indices.empty() || !find_innermost_index(*map)) return false;
  int cost = 0;
  for (const Scalar node : collect_scalars(map->body)) {
    if (binds_indices(node->op)) return false;
    cost += get_traits(node->op).cost;
  }
  return cost <= kMaxRecomputedCost && find_nodes(kLoad, map->body).size() == 1 &&
         is_contiguous(map->body, *find_innermost_index(*map));
}

// `load` if `is_in_bounds`, else zero. The padding of its tensor is inlined instead of being
// stored.
Scalar inline_padding(Scalar load, Sym is_in_bounds) {
  while (is_cheap_to_recompute(find_producer(load))) {
    const Scalar element = inline_load(*load);
    if (!element.is(kGuard) || element.operand(1).number() != 0) {
      return guard(is_in_bounds, element, 0);
    }
    is_in_bounds = logical_and(is_in_bounds, element->syms[0]);
    load = element.operand(0);
  }
  return guard(is_in_bounds, load, 0);
}

// The same element of a copy whose channel axis is last.
Scalar move_channels_last(Scalar load, Sym channel) {
  const Tensor image(load->tensor);
  const auto axis = std::ranges::find_if(load->syms, [&](Sym x) { return x.depends_on(channel); }) -
                    load->syms.begin();
  const auto rotate = [&](Indices list) {
    std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
    return list;
  };
  const Indices indices = make_indices(image.shape());
  return append_map({rotate(indices), image[indices], Layout::kFixed})[rotate(load->syms)];
}

class WinogradBuilder {
 public:
  explicit WinogradBuilder(Convolution convolution)
      : conv_(std::move(convolution)),
        input_(conv_.is_channels_last()
                   ? conv_.contraction.operand(0)
                   : move_channels_last(conv_.contraction.operand(0), conv_.channel)),
        tile_grid_(join({get_extents(conv_.batch), project(&WinogradAxis::tile_count)})),
        point_shape_(project(&WinogradAxis::point_count)),
        k_shape_(join({project(&WinogradAxis::subfilter_count), {get_extent(conv_.channel)}})) {}

  // Appends the input transform, the weight transform and the GEMMs, and returns the Map that
  // replaces `map`.
  [[nodiscard]] Map build(const Map& map) const {
    const Tensor inputs = append_input_transform();
    const Tensor weights = append_weight_transform();
    const Shape shape = join({{count_elements(tile_grid_)},
                              point_shape_,
                              get_extents(conv_.groups),
                              {get_extent(conv_.column)}});
    const Tensor products = ir::map(shape, [&](Index i) {
      const Sym k = make_index(count_elements(k_shape_));
      const Sym column = i.back();
      const Indices panel_index{column / kPanelColumnCount, k, column % kPanelColumnCount};
      return make({.op = kContract,
                   .operands = {inputs[replace_at(i, i.size() - 1, k)],
                                weights[join({slice(i, 1, i.size() - 1), panel_index})]},
                   .syms = {k},
                   .contraction = conv_.contraction->contraction});
    });
    return make_output_transform(map, products);
  }

 private:
  // One property of each axis.
  [[nodiscard]] std::vector<Sym> project(auto member) const {
    return {std::from_range, conv_.axes | std::views::transform(member)};
  }

  // The batch indices of a tile, then the output index on each axis of the element at `offsets`.
  [[nodiscard]] Indices get_output_indices(Sym tile, Index offsets) const {
    Indices indices = unflatten(tile, tile_grid_);
    const std::span spatial = std::span(indices).subspan(conv_.batch.size());
    for (auto [index, axis, offset] : std::views::zip(spatial, conv_.axes, offsets)) {
      index = axis.get_output(index, offset);
    }
    return indices;
  }

  // The input under the first tap of the sub-filter in `k_index`, for `outputs`, which may be past
  // the last output.
  [[nodiscard]] Scalar load_input(Index outputs, Index k_index) const {
    Indices taps;
    Sym is_in_bounds = 1;
    for (const auto [a, axis] : std::views::enumerate(conv_.axes)) {
      taps.push_back(axis.get_tap(k_index[a], 0));
      if (axis.tile_size == 1) continue;
      const Sym overhang = outputs[conv_.batch.size() + a] - (get_extent(axis.output) - 1);
      const Sym remaining_taps = axis.tap_count() - 1 - taps.back();
      is_in_bounds = logical_and(
          is_in_bounds, less_equal(overhang * axis.stride, remaining_taps * axis.dilation));
    }
    const Indices from = join({conv_.batch,
                               project(&WinogradAxis::output),
                               project(&WinogradAxis::tap),
                               {conv_.channel}});
    return inline_padding(substitute(input_, from, join({outputs, taps, {k_index.back()}})),
                          is_in_bounds);
  }

  // [tile][point...][group...][K]
  [[nodiscard]] Tensor append_input_transform() const {
    const Sym tile = make_indices(Shape{count_elements(tile_grid_)})[0];
    const Indices point = make_indices(point_shape_);
    const Indices k_index = make_indices(k_shape_);
    const Scalar body = transform_block(
        [&](Index offsets) { return load_input(get_output_indices(tile, offsets), k_index); },
        point_shape_, point,
        [](const Scalars& line, std::size_t) { return transform_inputs(line); });
    const Indices row = join({{tile}, point, conv_.groups});
    const Sym k = count_elements(k_shape_);
    // One cache line of padding keeps the rows of a tile's points in different cache sets.
    const Sym is_aliasing = equal(k % (target::CostModel::kCacheAliasingBytes / 4), 0);
    return append_unrolled({join({point, {tile}, conv_.groups, k_index}), body},
                           join({row, {flatten(k_index, k_shape_)}}),
                           join({get_extents(row), {k + is_aliasing * kPanelColumnCount}}));
  }

  // [point...][group...][N / 16][K][16], which is the packed layout.
  [[nodiscard]] Tensor append_weight_transform() const {
    const Indices point = make_indices(point_shape_);
    const Indices panel_index =
        make_indices(Shape{ceil_div(get_extent(conv_.column), kPanelColumnCount),
                           count_elements(k_shape_), kPanelColumnCount});
    const Indices k_index = unflatten(panel_index[1], k_shape_);
    const auto load_weight = [&](Index offsets) {
      Indices taps;
      Sym is_in_bounds = 1;
      for (const auto [axis, subfilter, offset] : std::views::zip(conv_.axes, k_index, offsets)) {
        taps.push_back(axis.get_tap(subfilter, offset));
        is_in_bounds = logical_and(is_in_bounds, less(taps.back(), axis.tap_count()));
      }
      const Indices from = join({project(&WinogradAxis::tap), {conv_.channel, conv_.column}});
      const Sym column = panel_index[0] * kPanelColumnCount + panel_index[2];
      const Indices to = join({taps, {k_index.back(), column}});
      return guard(is_in_bounds, substitute(conv_.contraction.operand(1), from, to), 0);
    };
    const Scalar body =
        transform_block(load_weight, project(&WinogradAxis::subfilter_size), point,
                        [&](const Scalars& line, std::size_t axis) {
                          return transform_weights(line, conv_.axes[axis].point_count());
                        });
    const Indices indices = join({point, conv_.groups, panel_index});
    return append_unrolled({indices, body}, indices, get_extents(indices));
  }

  [[nodiscard]] Tensor append_unrolled(Map map, Index store_indices, const Shape& shape) const {
    map.layout = Layout::kFixed;
    map.unrolled_count = point_shape_.size();
    map.store_indices = store_indices;
    const Type type = make_tensor_type(DType::kF32, shape);
    return append(std::move(map), std::span(&type, 1)).results[0];
  }

  [[nodiscard]] Scalar make_direct_sum() const {
    const Indices& k_indices = conv_.contraction->syms;
    const Scalar product = inline_padding(input_, 1) * conv_.contraction.operand(1);
    return reduce(kAdd, get_extents(k_indices),
                  [&](Index k) { return substitute(product, k_indices, k); });
  }

  [[nodiscard]] Map make_output_transform(const Map& map, Tensor products) const {
    const Sym tile = make_indices(Shape{count_elements(tile_grid_)})[0];
    const Indices offsets = make_indices(project(&WinogradAxis::tile_size));
    const Scalar sum = transform_block(
        [&](Index point) { return products[join({{tile}, point, conv_.groups, {conv_.column}})]; },
        point_shape_, offsets,
        [&](const Scalars& line, std::size_t axis) {
          return transform_outputs(line, conv_.axes[axis].tile_size);
        });
    const Indices from = join({conv_.batch, project(&WinogradAxis::output)});
    const Indices outputs = get_output_indices(tile, offsets);
    // For an element past the last output, the epilogue reads the last one and the store is
    // dropped.
    Indices clamped = outputs;
    for (std::size_t a = conv_.batch.size(); a < outputs.size(); ++a) {
      clamped[a] = min(outputs[a], get_extent(from[a]) - 1);
    }
    return {.indices = join({offsets, {tile}, conv_.groups, {conv_.column}}),
            .body = substitute(
                replace(map.body, conv_.contraction, make(kFiniteOr, {sum, make_direct_sum()})),
                from, clamped),
            .layout = Layout::kFixed,
            .unrolled_count = offsets.size(),
            .store_indices = substitute(map.indices, from, outputs)};
  }

  Convolution conv_;
  Scalar input_;
  Shape tile_grid_;    // the batch extents, then the tile count on each axis
  Shape point_shape_;  // of a transformed tile
  Shape k_shape_;      // the sub-filter count on each axis, then the channel count
};

// The largest constant that the packed weights are computed from.
Tensor find_source_weight(const Convolution& convolution) {
  Tensor weight(convolution.contraction.operand(1)->tensor);
  while (true) {
    const std::vector<Value> operands = get_operands(*weight->statement);
    if (operands.empty()) return weight;
    weight = std::ranges::max(operands, {}, estimate_bytes);
  }
}

}  // namespace

void apply_winograd(Module& module, const PassContext& /*context*/) {
  const ConstantAnalysis constants = analyze_constants(module);
  std::vector<std::pair<Tensor, Convolution>> candidates;
  edit_maps(module, [&](Map& map, Tensor result) {
    if (auto match = match_convolution(map, constants)) candidates.emplace_back(result, *match);
  });
  // The costliest of the convolutions that share a weight selects the tiles for all of them.
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const auto& entry) { return entry.second.estimate_direct_cost(); });
  ValueMap<Convolution> tiled;
  ValueMap<const Convolution*> by_weight;
  for (const auto& [result, convolution] : candidates) {
    const Convolution*& expanded = by_weight[find_source_weight(convolution)];
    const std::optional<Convolution> selected = select_tiles(convolution, expanded);
    if (!selected) continue;
    const Convolution& recorded = tiled.emplace(result, *selected).first->second;
    if (expanded == nullptr) expanded = &recorded;
  }
  edit_maps(module, [&](Map& map, Tensor result) {
    if (tiled.contains(result)) map = WinogradBuilder(tiled.at(result)).build(map);
  });
}

}  // namespace lithe::lowering
