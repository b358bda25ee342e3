#include "core/compiler/passes/filters.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/compiler/ir/edit.h"

namespace lithe::passes {
namespace {

using namespace ir;

// Enough for a filter that is pruned to 5% of its weights.
constexpr int kMaxSampleCount = 512;
// A 5 x 5 Gaussian derivative has 6 distinct magnitudes.
constexpr std::size_t kMinDistinctMagnitudeCount = 16;

// A reduction in a weight's definition, as in weight normalization, only scales or centers it. Its
// first term has the same effect on the signs, at a fraction of the cost.
Scalar replace_by_first_term(const ScalarNode& reduction) {
  const Scalar term = reduction.op == ScalarOp::kContract
                          ? reduction.operands[0] * reduction.operands[1]
                          : reduction.operands.back();
  return substitute(term, reduction.syms, Indices(reduction.syms.size()));
}

// Evaluates an expression without free indices, unless it depends on an input.
std::optional<double> evaluate_sample(Scalar value) {
  bool is_constant = true;
  Rewriter expand({.build = [&](ScalarNode node) {
    if (binds_indices(node.op)) return replace_by_first_term(node);
    const Scalar result = make(std::move(node));
    if (!result.is(ScalarOp::kLoad) || !result->indices.empty()) return result;
    const Map* producer = find_producer(result);
    is_constant &= producer != nullptr && producer->store_indices.empty();
    return is_constant ? inline_load(*result) : result;
  }});
  for (Scalar previous; is_constant && !value.number() && previous != value;) {
    previous = std::exchange(value, expand(value));
  }
  return value.number();
}

}  // namespace

FilterKind classify_filter(Scalar operand) {
  const auto is_static = [](Scalar load) {
    return get_static_shape(load->tensor->shape).has_value();
  };
  if (!std::ranges::all_of(find_nodes(ScalarOp::kLoad, operand), is_static)) {
    return FilterKind::kUnknown;
  }
  Indices indices;
  for (const Atom* index : operand->indices) indices.push_back(Sym::of(*index));
  std::int64_t state = 1;  // of a Lehmer generator, so that the sample is irregular but fixed
  std::set<double> magnitudes;
  bool has_negative = false;
  bool has_positive = false;
  bool has_fraction = false;
  for (int sample = 0; sample < kMaxSampleCount; ++sample) {
    Indices values;
    for (const Sym index : indices) {
      const std::int64_t extent =
          std::max<std::int64_t>(get_extent(index).constant().value_or(1), 1);
      state = state * 48271 % 2147483647;
      values.emplace_back(state % extent);
    }
    const std::optional<double> weight = evaluate_sample(substitute(operand, indices, values));
    if (!weight) return FilterKind::kUnknown;
    if (!std::isfinite(*weight)) continue;
    magnitudes.insert(std::abs(*weight));
    has_negative |= *weight < 0;
    has_positive |= *weight > 0;
    has_fraction |= *weight != std::floor(*weight);
    if (has_negative && has_positive && has_fraction &&
        magnitudes.size() > kMinDistinctMagnitudeCount) {
      return FilterKind::kLearned;
    }
  }
  return FilterKind::kDesigned;
}

}  // namespace lithe::passes
