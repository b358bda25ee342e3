#include "core/compiler/lowering/winograd_tiling.h"

#include <cmath>
#include <ranges>

#include "core/compiler/lowering/toom_cook.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;

// The growth of the weights in memory: 6 x 6 points for 2 x 2 taps.
constexpr double kMaxWeightExpansion = 9;
constexpr std::int64_t kMinPointCount = 4;
// With two transformed axes, the rounding errors of their transforms multiply.
constexpr std::int64_t kMaxPointCountIn2d = 6;
constexpr std::size_t kMaxAxisCount = 3;

// Finds the output index that, with `tap`, forms one coordinate of the input.
std::optional<WinogradAxis> match_axis(Scalar input, Sym tap, const Indices& candidates) {
  const auto count_coordinates = [&](Sym index) {
    return std::ranges::count_if(input->syms, [&](Sym x) { return x.depends_on(index); });
  };
  if (!get_extent(tap).constant() || count_coordinates(tap) != 1) return {};
  const Sym coordinate =
      *std::ranges::find_if(input->syms, [&](Sym x) { return x.depends_on(tap); });
  const auto get_coefficient = [&](Sym index) {
    return get_stride(coordinate, index).value_or(0).constant().value_or(0);
  };
  for (const Sym output : candidates) {
    const WinogradAxis axis{output, tap, get_coefficient(output), get_coefficient(tap)};
    if (axis.stride > 0 && axis.dilation > 0 && count_coordinates(output) == 1 &&
        coordinate.without_offset() == output * axis.stride + tap * axis.dilation) {
      return axis;
    }
  }
  return {};
}

double estimate_panel_count(const Convolution& convolution) {
  return estimate(ceil_div(get_extent(convolution.column), kPanelColumnCount));
}

int count_transformed_axes(const Convolution& convolution) {
  return std::ranges::count_if(convolution.axes,
                               [](auto& axis) { return axis.subfilter_size > 1; });
}

bool is_admissible(const Convolution& convolution) {
  double expansion = 1;
  std::int64_t max_point_count = 0;
  for (const WinogradAxis& axis : convolution.axes) {
    expansion *= static_cast<double>(axis.point_count() * axis.subfilter_count()) /
                 static_cast<double>(axis.tap_count());
    max_point_count = std::max(max_point_count, axis.point_count());
  }
  const int axis_count = count_transformed_axes(convolution);
  const bool allows_large_tiles =
      convolution.contraction->contraction.precision == Contraction::Precision::kHigh;
  return (allows_large_tiles || max_point_count <= kMinPointCount) &&
         expansion <= kMaxWeightExpansion &&
         (axis_count == 1 || (axis_count == 2 && max_point_count <= kMaxPointCountIn2d));
}

target::WinogradProblem describe_problem(const Convolution& convolution) {
  const double channel_count = estimate(get_extent(convolution.channel));
  target::WinogradProblem problem{
      .tile_count = 1,
      .point_count = 1,
      .transformed_axis_count = count_transformed_axes(convolution),
      .k = channel_count,
      .panel_count = estimate_panel_count(convolution),
      .gathered_element_count = convolution.is_channels_last() ? 0 : channel_count,
      .expands_weights = true};
  for (const WinogradAxis& axis : convolution.axes) {
    problem.tile_count *= estimate(axis.tile_count());
    problem.point_count *= static_cast<double>(axis.point_count());
    problem.k *= static_cast<double>(axis.subfilter_count());
    problem.gathered_element_count *= estimate(get_extent(axis.output) * axis.stride);
  }
  // If the last axis is not transformed, its taps are adjacent in memory and share vectors. Each
  // contiguous run is padded to half a vector.
  const WinogradAxis& last = convolution.axes.back();
  const bool taps_are_contiguous =
      last.subfilter_size == 1 && last.dilation == 1 && convolution.groups.empty();
  const double run =
      channel_count * static_cast<double>(taps_are_contiguous ? last.tap_count() : 1);
  problem.input_vector_count = problem.k / run * std::ceil(2 * run / kPanelColumnCount) / 2;
  return problem;
}

// Visits every combination of F(m, r) on the axes from `first_axis`.
void for_each_tiling(Convolution& convolution, std::size_t first_axis,
                     const std::function<void()>& visit) {
  if (first_axis == convolution.axes.size()) return visit();
  WinogradAxis& axis = convolution.axes[first_axis];
  axis.tile_size = axis.subfilter_size = 1;
  for_each_tiling(convolution, first_axis + 1, visit);
  for (std::int64_t point_count = kMinPointCount; point_count <= kMaxWinogradPointCount;
       point_count += 2) {
    for (std::int64_t size = 2; size < point_count && size <= axis.tap_count(); ++size) {
      axis.subfilter_size = size;
      axis.tile_size = point_count - size + 1;
      for_each_tiling(convolution, first_axis + 1, visit);
    }
  }
}

bool has_same_filter_shape(const Convolution& a, const Convolution& b) {
  return std::ranges::equal(a.axes, b.axes, [](const WinogradAxis& x, const WinogradAxis& y) {
    return x.tap_count() == y.tap_count() && x.stride == y.stride;
  });
}

}  // namespace

bool Convolution::is_channels_last() const {
  return get_stride(get_address(contraction.operand(0)), channel) == 1;
}

double Convolution::estimate_direct_cost() const {
  double cost = estimate(get_extent(channel)) * estimate_panel_count(*this);
  for (const WinogradAxis& axis : axes)
    cost *= estimate(get_extent(axis.output) * axis.tap_count());
  return cost;
}

std::optional<Convolution> match_convolution(const Map& map, const ConstantAnalysis& constants) {
  const std::vector<Scalar> contractions = find_nodes(kContract, map.body);
  if (contractions.empty() || contractions[0].dtype() != DType::kF32 ||
      contractions[0]->contraction.precision == Contraction::Precision::kHighest) {
    return {};
  }
  const Scalar input = contractions[0].operand(0);
  const Scalar weight = contractions[0].operand(1);
  const Indices& k_indices = contractions[0]->syms;
  if (k_indices.size() < 2 || k_indices.size() > kMaxAxisCount + 1 || !input.is(kLoad) ||
      !weight.is(kLoad) || !input.depends_on(k_indices.back()) ||
      !constants.is_folded(Tensor(weight->tensor))) {
    return {};
  }
  Convolution match{contractions[0], map.indices, {}, k_indices.back(), *find_innermost_index(map)};
  std::erase_if(match.batch, [&](Sym index) { return index.constant() || index == match.column; });
  const auto is_group = [&](Sym index) { return weight.depends_on(index); };
  std::ranges::copy_if(match.batch, std::back_inserter(match.groups), is_group);
  std::erase_if(match.batch, is_group);
  if (!get_static_shape(get_extents(match.groups))) return {};
  for (const Sym tap : std::span(k_indices).first(k_indices.size() - 1)) {
    const std::optional<WinogradAxis> axis = match_axis(input, tap, match.batch);
    if (!axis) return {};
    match.axes.push_back(*axis);
    std::erase(match.batch, axis->output);
  }
  return match;
}

std::optional<Convolution> select_tiles(Convolution convolution, const Convolution* expanded) {
  const bool shares_weights = expanded != nullptr && has_same_filter_shape(convolution, *expanded);
  std::optional<Convolution> best;
  double min_cost = target::get_winograd_threshold(convolution.estimate_direct_cost());
  const auto consider = [&] {
    if (!is_admissible(convolution)) return;
    target::WinogradProblem problem = describe_problem(convolution);
    problem.expands_weights = !shares_weights;
    const double cost = target::estimate_winograd_cost(problem);
    if (cost >= min_cost) return;
    min_cost = cost;
    best = convolution;
  };
  if (shares_weights) {
    for (auto [axis, shared] : std::views::zip(convolution.axes, expanded->axes)) {
      axis.tile_size = shared.tile_size;
      axis.subfilter_size = shared.subfilter_size;
    }
    consider();
  } else {
    for_each_tiling(convolution, 0, consider);
  }
  return best;
}

}  // namespace lithe::lowering
