#include "core/compiler/codegen/weight_packing.h"

#include <algorithm>
#include <ranges>

namespace lithe::codegen {
namespace {

Sym get_staged_address(const Emitter& e, const Tile& tile, Sym step, std::int64_t vector) {
  return (step * std::ssize(tile.rhs) + vector) * e.lane_count() + e.lane();
}

void read_staged_rhs(const Emitter& e, Tile& tile, Tensor staged_rhs, Sym step) {
  for (auto [v, rhs] : std::views::enumerate(tile.rhs)) {
    rhs = staged_rhs[{get_staged_address(e, tile, step, v)}];
  }
}

Sym get_k_offset(Scalar load, Index k_indices) {
  return load->syms[0] - substitute(load->syms[0], k_indices, Indices(k_indices.size()));
}

// Whether any pair of bytes in the words sums to more than kMaxUnsaturatedPairSum in magnitude.
Sym test_saturation(Emitter& e, const Tile& tile, std::span<const Scalar> words) {
  const Scalar zero = integer(0, DType::kI32);
  Scalar max_sum = zero;
  for (const Scalar word : words) {
    for (const int pair_mask : {0x0101, 0x01010000}) {
      const Scalar sum =
          e.accumulate(*tile.microkernel, zero, integer(pair_mask, DType::kI32), word);
      max_sum = max(max_sum, abs(sum));
    }
  }
  return e.reduce_any_lane(less(kMaxUnsaturatedPairSum, max_sum));
}

// floor(x / 2) and ceil(x / 2) for each signed byte x of a word.
std::pair<Scalar, Scalar> halve_bytes(Scalar word) {
  const Scalar signs = word & integer(0x80808080, DType::kI32);
  const Scalar shifted = (word >> 1) & 0x7F7F7F7F;
  return {shifted | signs, (shifted + (word & 0x01010101)) ^ signs};
}

}  // namespace

void stage_decoded_rhs(Emitter& e, Tile& tile, Tensor staged_rhs) {
  Sym step = tile.k_loops[0].index - tile.k_loops[0].range.begin;
  for (const KLoop& inner : std::span(tile.k_loops).subspan(1)) {
    step = step * get_extent(inner.index) + inner.index;
  }
  Scalars operands = tile.rhs;
  operands.push_back(integer(step));
  const auto store_step = [&](const Scalars& values, const Scalars& /*carried*/) {
    Stores stores;
    for (std::int64_t v = 0; v < std::ssize(tile.rhs); ++v) {
      stores.push_back({staged_rhs, get_staged_address(e, tile, *values.back().sym(), v),
                        cast(values[v], staged_rhs.dtype())});
    }
    e.store(stores);
    return Scalars();
  };
  emit_k_loops(e, tile.k_loops, operands, {}, Emitter::Carried::kScalars, store_step);
  read_staged_rhs(e, tile, staged_rhs, step);
}

bool has_uniform_k_offsets(Scalar lhs, Index k_indices) {
  if (!lhs.is(ScalarOp::kLoad)) return false;
  const Sym offset = get_k_offset(lhs, k_indices);
  const auto is_k_index = [&](const Atom* x) {
    return std::ranges::contains(k_indices, Sym::of(*x));
  };
  return std::ranges::all_of(offset.indices(), is_k_index) && provably_nonnegative(offset);
}

Scalar split_saturating_steps(Emitter& e, Tile& tile, Scalar lhs, Tensor staged_rhs,
                              Tensor lhs_offsets) {
  const Indices k_indices(std::from_range, tile.k_loops | std::views::transform(&KLoop::index));
  const Sym k_offset = get_k_offset(lhs, k_indices);
  Scalars operands = tile.rhs;
  operands.push_back(integer(k_offset));
  const auto get_step_count = [&](const Scalars& carried) {
    return e.let(read_index(carried[0], kMaxExtent), kMaxExtent);
  };
  const auto append_steps = [&](const Scalars& values, const Scalars& carried) {
    const Sym step = get_step_count(carried);
    const Scalars words = e.let(Scalars(values.begin(), values.end() - 1));
    Stores one_step{{lhs_offsets, step, values.back()}};
    Stores two_steps{one_step[0], {lhs_offsets, step + 1, values.back()}};
    for (const auto [v, word] : std::views::enumerate(words)) {
      const auto [low, high] = halve_bytes(word);
      one_step.push_back({staged_rhs, get_staged_address(e, tile, step, v), word});
      two_steps.push_back({staged_rhs, get_staged_address(e, tile, step, v), low});
      two_steps.push_back({staged_rhs, get_staged_address(e, tile, step + 1, v), high});
    }
    const Sym saturates = test_saturation(e, tile, words);
    e.when(saturates, [&] { e.store(two_steps); }, [&] { e.store(one_step); });
    return Scalars{integer(step + 1 + saturates)};
  };
  const Sym step_count = get_step_count(emit_k_loops(e, tile.k_loops, operands, {integer(Sym(0))},
                                                     Emitter::Carried::kScalars, append_steps));

  const Sym step = make_index(kMaxExtent);
  tile.k_loops = {{step, {0, step_count, kMaxExtent}}};
  read_staged_rhs(e, tile, staged_rhs, step);
  ScalarNode indirect = *lhs;
  indirect.syms = {lhs->syms[0] - k_offset + read_index(lhs_offsets[{step}], kMaxExtent)};
  return make(indirect);
}

}  // namespace lithe::codegen
