// A quantized contraction is imported as (a - za) * (w - zw) in int32. CPUs multiply uint8 by int8
// four times as fast, so the zero points move out of the sum:
//
//   Σ (a - za)(w - zw) = Σ a w - za Σ w - zw Σ (a - za)
//
// Both sides wrap modulo 2^32, so the result is exact.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/compiler/ir/edit.h"
#include "core/compiler/lowering/lowering.h"
#include "core/compiler/target/microkernels.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;
using Saturation = Contraction::Saturation;

constexpr int kMaxMatchDepth = 12;
constexpr Contraction kInt8Contraction{.lhs_type = DType::kU8, .rhs_type = DType::kI8};

// An operand that equals int32(value) - zero_point.
struct Quantized {
  Scalar value;  // a uint8
  Scalar zero_point;
  bool zero_point_fits_uint8 = true;  // so that padding can store it
};

// The operand with the Map inlined that only widens it, and that may also broadcast it.
Scalar inline_widening(Scalar x) {
  const Map* map = find_producer(x);
  const bool is_widening = map != nullptr && map->body.is(kCast) && map->body.operand(0).is(kLoad);
  return is_widening ? inline_load(*x) : x;
}

std::optional<Quantized> match_quantized(Scalar x, int depth = kMaxMatchDepth) {
  if (depth == 0) return {};
  if (x.dtype() == DType::kU8) return Quantized{x, integer(0, DType::kI32)};
  if (x.dtype() == DType::kI8) {
    return Quantized{bitcast(x, DType::kU8) ^ 128, integer(128, DType::kI32)};
  }
  if (x.dtype() != DType::kI32) return {};
  if (find_producer(x) != nullptr) return match_quantized(inline_load(*x), depth - 1);
  if (x->operands.empty() || binds_indices(x->op)) return {};
  std::optional<Quantized> match = match_quantized(x.operand(0), depth - 1);
  if (!match || x.is(kCast)) return match;
  const Scalar other = inline_widening(x->operands.back());
  if (x.is(kSub)) {
    const std::optional<Quantized> subtrahend = match_quantized(other, depth - 1);
    const Scalar zero_point = match->zero_point + other;
    match->zero_point_fits_uint8 =
        other.is(kLiteral) ? zero_point.number() >= 0 && zero_point.number() <= 255
                           : subtrahend && subtrahend->zero_point == match->zero_point &&
                                 match->zero_point.is(kLiteral);
    match->zero_point = zero_point;
    return match;
  }
  if (x.is(kGuard) && other.number() == 0 && match->zero_point_fits_uint8 &&
      match->zero_point->indices.empty()) {
    match->value = guard(x->syms[0], match->value, cast(match->zero_point, DType::kU8));
    return match;
  }
  return {};
}

bool is_zero_everywhere(Scalar value) {
  if (value->indices.size() != 1) return value.number() == 0;
  const Sym index = Sym::of(*value->indices[0]);
  if (!get_extent(index).constant()) return false;
  for (std::int64_t i = 0; i < get_extent(index).offset(); ++i) {
    if (substitute(value, index, i).number() != 0) return false;
  }
  return true;
}

// Estimates from the histogram of one 8-bit constant how many pairs of `weight` would saturate.
// Quantizers may reduce the range to avoid that, and trained weights are mostly near zero.
Saturation classify_saturation(Scalar weight) {
  const std::vector<Scalar> loads = find_nodes(kLoad, weight);
  const Constant* source =
      loads.size() == 1 ? Tensor(loads[0]->tensor).defined_by<Constant>() : nullptr;
  if (source == nullptr || get_byte_width(loads[0].dtype()) != 1) return Saturation::kFrequent;
  const std::span<const std::byte> bytes = source->tensor.data.view;
  std::array<std::int64_t, 256> histogram{};
  for (const std::byte byte : bytes) ++histogram[std::to_integer<int>(byte)];
  std::array<double, 256> values{};
  for (int byte = 0; byte < std::ssize(values); ++byte) {
    const Scalar value = replace(weight, loads[0], integer(byte, loads[0].dtype()));
    if (!value.number()) return Saturation::kFrequent;
    values[byte] = *value.number();
  }
  double saturating_pair_count = 0;
  for (std::size_t a = 0; a < histogram.size(); ++a) {
    for (std::size_t b = 0; b < histogram.size(); ++b) {
      if (std::abs(values[a] + values[b]) <= kMaxUnsaturatedPairSum) continue;
      saturating_pair_count +=
          static_cast<double>(histogram[a]) * static_cast<double>(histogram[b]);
    }
  }
  if (saturating_pair_count == 0) return Saturation::kNone;
  const double fraction = saturating_pair_count / std::pow(bytes.size(), 2);
  return fraction < target::CostModel::kMaxRareSaturationFraction ? Saturation::kRare
                                                                  : Saturation::kFrequent;
}

// Materializes `value` over those of `indices` that it depends on.
Scalar materialize_used(Scalar value, Indices indices) {
  std::erase_if(indices, [&](Sym index) { return !value.depends_on(index); });
  return materialize(value, indices);
}

Scalar sum_over(Index k_indices, Scalar term) {
  return reduce(kAdd, get_extents(k_indices),
                [&](Index k) { return substitute(term, k_indices, k); });
}

// Stores the uint8 `value` of the Map `lhs`, and returns its element at the indices of `load`. If
// `padded_k` differs from `k`, that axis moves to the end and is zero-padded.
std::optional<Scalar> materialize_lhs(const Map& lhs, Scalar value, Scalar load, Sym k,
                                      Sym padded_k) {
  if (padded_k == k) return append_map({lhs.indices, value, lhs.layout})[load->syms];
  const auto axis = std::ranges::find(load->syms, k) - load->syms.begin();
  if (axis == std::ssize(load->syms)) return {};
  const auto move_axis_last = [&](Indices list, Sym replacement) {
    list.erase(list.begin() + axis);
    return join({list, {replacement}});
  };
  const Sym index = make_index(get_extent(padded_k));
  const Scalar element =
      guard(less(index, get_extent(k)), substitute(value, lhs.indices[axis], index), 0);
  const Tensor padded = append_map({move_axis_last(lhs.indices, index), element, Layout::kFixed});
  return padded[move_axis_last(load->syms, padded_k)];
}

void lower_map(Map& map, Tensor /*result*/) {
  const Scalar contraction = map.body;
  const Map* lhs_map = contraction.is(kContract) ? find_producer(contraction.operand(0)) : nullptr;
  if (lhs_map == nullptr) return;
  const Scalar lhs_load = contraction.operand(0);
  const Indices& k_indices = contraction->syms;
  const Sym k = k_indices.back();
  const Sym k_extent = get_extent(k);
  const int k_group = target::get_k_group(kInt8Contraction);
  if (!k_extent.constant() && k_extent % k_group != 0) return;
  const std::optional<Quantized> a = match_quantized(lhs_map->body);
  const std::optional<Quantized> w = a ? match_quantized(contraction.operand(1)) : std::nullopt;
  if (!w) return;
  const auto is_invariant_in_k = [&](Scalar x) {
    return std::ranges::none_of(k_indices, [&](Sym index) { return x.depends_on(index); });
  };
  const Scalar a_zero_point = substitute(a->zero_point, lhs_map->indices, lhs_load->syms);
  const Scalar w_zero_point = w->zero_point - 128;
  if (!is_invariant_in_k(a_zero_point) || !is_invariant_in_k(w_zero_point)) return;

  const Sym padded_k =
      k_extent % k_group == 0 ? k : make_index(ceil_div(k_extent, k_group) * k_group);
  const Indices padded_indices = replace_at(k_indices, k_indices.size() - 1, padded_k);
  const std::optional<Scalar> lhs_value =
      materialize_lhs(*lhs_map, a->value, lhs_load, k, padded_k);
  if (!lhs_value) return;
  const Scalar lhs = cast(*lhs_value, DType::kI32);
  const Scalar weight = bitcast(w->value ^ 128, DType::kI8);
  const Scalar padded_weight = guard(less(padded_k, k_extent), substitute(weight, k, padded_k), 0);
  const Scalar rhs =
      cast(materialize_used(padded_weight, join({padded_indices, map.indices})), DType::kI32);
  Contraction descriptor = kInt8Contraction;
  descriptor.saturation = classify_saturation(weight);
  Scalar sum = make({.op = kContract,
                     .dtype = DType::kI32,
                     .operands = {lhs, rhs},
                     .syms = padded_indices,
                     .contraction = descriptor});
  if (a_zero_point.number() != 0) {
    sum = sum - a_zero_point * materialize_used(sum_over(padded_indices, rhs), map.indices);
  }
  if (!is_zero_everywhere(w_zero_point)) {
    const Scalar row_sum = sum_over(k_indices, substitute(lhs, padded_k, k) - a_zero_point);
    sum = sum - w_zero_point * materialize_used(row_sum, map.indices);
  }
  map.body = sum;
}

}  // namespace

void lower_int8_matmul(Module& module, const PassContext& /*context*/) {
  edit_maps(module, lower_map);
  passes::inline_views(module);
}

}  // namespace lithe::lowering
