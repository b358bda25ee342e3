// Recognizes convolutions, and selects the tiles of Winograd's algorithm for them.
//
// The algorithm needs a short filter with stride 1. Any other filter is split into such
// sub-filters, which are summed as if they were more input channels: stride 2 separates the even
// taps from the odd ones, and 7 taps become two sub-filters of 4. An axis whose sub-filters have
// one tap is not transformed.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/compiler/lowering/lowering.h"

namespace lithe::lowering {

struct WinogradAxis {
  Sym output;  // the Map's index
  Sym tap;     // the contraction's index
  std::int64_t stride;
  std::int64_t dilation;
  // The m and the r of F(m, r).
  std::int64_t tile_size = 1;
  std::int64_t subfilter_size = 1;

  [[nodiscard]] std::int64_t tap_count() const { return get_extent(tap).offset(); }
  [[nodiscard]] std::int64_t point_count() const { return tile_size + subfilter_size - 1; }
  [[nodiscard]] std::int64_t subfilter_count() const {
    const std::int64_t span = subfilter_size * stride;
    return tap_count() / span * stride + std::min(tap_count() % span, stride);
  }
  // A dilated filter is `dilation` interleaved filters without dilation.
  [[nodiscard]] std::int64_t phase_count() const { return subfilter_size == 1 ? 1 : dilation; }
  [[nodiscard]] Sym tile_count() const {
    return ceil_div(get_extent(output), tile_size * phase_count()) * phase_count();
  }
  // In the last sub-filters this may be past the end of the filter.
  [[nodiscard]] Sym get_tap(Sym subfilter, Sym offset) const {
    return (subfilter / stride * subfilter_size + offset) * stride + subfilter % stride;
  }
  [[nodiscard]] Sym get_output(Sym tile, Sym offset) const {
    return (tile / phase_count() * tile_size + offset) * phase_count() + tile % phase_count();
  }
};

struct Convolution {
  Scalar contraction;
  Indices batch;
  std::vector<WinogradAxis> axes;
  Sym channel;
  Sym column;
  Indices groups;  // the other indices that the weights depend on

  [[nodiscard]] bool is_channels_last() const;
  // For one image, in multiply-adds of 64-byte vectors.
  [[nodiscard]] double estimate_direct_cost() const;
};

// Succeeds if the Map is a float32 convolution whose precision allows it, with packed, constant
// weights.
std::optional<Convolution> match_convolution(const Map& map, const ConstantAnalysis& constants);

// The convolution with the cheapest tiles, unless its direct form is faster on one image. If
// `expanded` is a convolution with the same filter, only its tiles are considered, so that both
// share the expanded weights.
std::optional<Convolution> select_tiles(Convolution convolution, const Convolution* expanded);

}  // namespace lithe::lowering
