#include <algorithm>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

// Scaling, capping, biasing and masking, each with a view or two.
constexpr int kMaxScoreDepth = 12;

// The expression that a load reads, through any views and float conversions.
Scalar resolve_definition(Scalar value) {
  while (true) {
    if (value.is(kCast) && is_float(value.dtype()) && is_float(value.operand(0).dtype())) {
      value = value.operand(0);
    } else if (find_producer(value) != nullptr) {
      value = inline_load(*value);
    } else {
      return value;
    }
  }
}

// Whether `total` reduces `term` with `combiner` over the key's whole extent.
bool is_reduction_of(Scalar total, ScalarOp combiner, Scalar term, Sym key) {
  const Scalar definition = resolve_definition(total);
  return !total.depends_on(key) && definition.is(kReduce) && definition->combiner == combiner &&
         definition->syms.size() == 1 && get_extent(definition->syms[0]) == get_extent(key) &&
         substitute(definition.operand(0), definition->syms[0], key) == term;
}

// Rewrites x * (1 / y) as x / y.
Scalar to_quotient(Scalar value) {
  if (!value.is(kMul)) return value;
  const Scalar factor = resolve_definition(value.operand(1));
  const bool is_reciprocal = factor.is(kDiv) && factor.operand(0).number() == 1;
  return is_reciprocal ? value.operand(0) / factor.operand(1) : value;
}

// The `x` of weights that are softmax(x) along the key.
std::optional<Scalar> match_softmax_input(Scalar weight, Sym key) {
  const Scalar ratio = to_quotient(resolve_definition(weight));
  if (!ratio.is(kDiv) || !is_reduction_of(ratio.operand(1), kAdd, ratio.operand(0), key)) return {};
  const Scalar exponential = resolve_definition(ratio.operand(0));
  if (!exponential.is(kExp)) return {};
  const Scalar shifted = resolve_definition(exponential.operand(0));
  if (!shifted.is(kSub) || !is_reduction_of(shifted.operand(1), kMax, shifted.operand(0), key))
    return {};
  return shifted.operand(0);
}

// `score` with the Maps inlined that lead, within `depth` Maps, to one kContract.
std::optional<Scalar> expose_contraction(Scalar score, Sym key, int depth) {
  if (score.is(kContract)) return score;
  if (depth == 0 || has_contraction(score) || contains_op(kReduce, score)) return std::nullopt;
  if (contains_op(kGuard, score)) return std::nullopt;
  for (const Scalar load : find_nodes(kLoad, score)) {
    if (find_producer(load) == nullptr || !load.depends_on(key) || !is_float(load.dtype()))
      continue;
    if (const std::optional<Scalar> exposed =
            expose_contraction(inline_load(*load), key, depth - 1)) {
      return replace(score, load, *exposed);
    }
  }
  return std::nullopt;
}

// The `x` of weights that are 0 where `x` is NaN, which is how PyTorch exports a masked softmax.
std::optional<Scalar> match_nan_to_zero(Scalar weight) {
  const Scalar selection = resolve_definition(weight);
  if (!selection.is(kSelect) || resolve_definition(selection.operand(1)).number() != 0) return {};
  const Scalar x = selection.operand(2);
  return resolve_definition(selection.operand(0)) == ~equal(x, x) ? std::optional(x) : std::nullopt;
}

// A softmax is NaN for a whole row or not at all. Zero weights sum to 0 for finite values.
void replace_nan_rows(Map& map) {
  const Scalar value = map.body.operand(1);
  const Sym key = map.body->syms[0];
  Indices columns = map.indices;
  std::erase_if(columns, [&](Sym index) { return !value.depends_on(index); });
  const Scalar zeros =
      reduce(kAdd, {get_extent(key)}, [&](Index k) { return substitute(value, key, k[0]) * 0; });
  const Scalar attended = append_map(map)[map.indices];
  map.body = select(equal(attended, attended), attended, append_map({columns, zeros})[columns]);
}

// Scaling the scores saves a pass over the keys, which may be a long cache, and over the queries.
Scalar hoist_scales(Scalar contraction) {
  ScalarNode unscaled = *contraction;
  Scalar scale = literal(contraction.dtype(), 1);
  for (Scalar& operand : unscaled.operands) {
    const Scalar definition = resolve_definition(operand);
    if (definition.is(kMul) && definition.dtype() == DType::kF32 &&
        operand.dtype() == DType::kF32 && definition.operand(0).is(kLoad) &&
        definition.operand(1).number()) {
      operand = definition.operand(0);
      scale = scale * definition.operand(1);
    }
  }
  return make(unscaled) * scale;
}

void fuse_map(Map& map, Tensor /*result*/) {
  if (!map.body.is(kContract) || map.body->syms.size() != 1) return;
  const Sym key = map.body->syms[0];
  const Scalar value = map.body.operand(1);
  if (!is_float(value.dtype()) || map.indices.size() < 2) return;
  const Sym feature = map.indices.back();
  const std::optional<Scalar> raw_weight = match_nan_to_zero(map.body.operand(0));
  const std::optional<Scalar> input =
      match_softmax_input(raw_weight.value_or(map.body.operand(0)), key);
  if (!input || feature.constant() || input->depends_on(feature)) return;
  const std::optional<Scalar> score = expose_contraction(*input, key, kMaxScoreDepth);
  if (!score) return;

  const Scalar contraction = find_nodes(kContract, *score)[0];
  const auto is_query = [&](Sym index) {
    return !index.constant() && !value.depends_on(index) &&
           !contraction.operand(1).depends_on(index);
  };
  const bool fits_float32 =
      get_byte_width(contraction.dtype()) <= 4 && get_byte_width(value.dtype()) <= 4;
  if (contraction->syms.size() != 1 || contraction.operand(0).depends_on(key) || !fits_float32 ||
      !is_query(map.indices[map.indices.size() - 2])) {
    return;
  }
  const Scalar scaled = replace(*score, contraction, hoist_scales(contraction));
  map.body =
      make({.op = kAttention, .dtype = value.dtype(), .operands = {scaled, value}, .syms = {key}});
  if (raw_weight) replace_nan_rows(map);
}

}  // namespace

void fuse_attention(Module& module, const PassContext& /*context*/) { edit_maps(module, fuse_map); }

}  // namespace lithe::passes
