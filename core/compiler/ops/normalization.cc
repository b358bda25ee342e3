// Normalization layers. Statistics are computed in at least float32.
#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

enum class Centering : std::uint8_t { kOnMean, kOnZero };

struct Standardized {
  Tensor values;
  Tensor mean;  // null for Centering::kOnZero
  Tensor variance;
  Tensor inverse_deviation;
};

Tensor compute_inverse_deviation(Tensor variance, double epsilon) {
  return elementwise(variance, [&](Scalar v) { return 1 / sqrt(v + epsilon); });
}

Standardized standardize(Tensor x, const Axes& axes, double epsilon,
                         Centering centering = Centering::kOnMean) {
  x = upcast(require_float(x));
  const Tensor center = centering == Centering::kOnMean ? mean(x, axes) : Tensor();
  const Tensor deviations = center ? subtract(x, center) : x;
  const Tensor variance = mean(multiply(deviations, deviations), axes);
  const Tensor inverse = compute_inverse_deviation(variance, epsilon);
  return {multiply(deviations, inverse), center, variance, inverse};
}

// x * scale + bias, where the bias may be null.
Tensor apply_affine(Tensor x, Tensor scale, Tensor bias, DType dtype) {
  x = multiply(x, broadcast_to(cast(scale, x.dtype()), x.shape()));
  return cast(bias ? add(x, broadcast_to(cast(bias, x.dtype()), x.shape())) : x, dtype);
}

// An input of shape [C], reshaped to broadcast against `x`.
Tensor get_per_channel_input(const Node& n, std::size_t input, Tensor x) {
  require_shape(n.input(input), {x.shape()[1]}, fmt::format("input {}", input));
  return align_to_axis(cast(n.input(input), upcast(x).dtype()), 1, x.rank());
}

Axes get_trailing_axes(std::size_t axis, Tensor x) {
  return Axes::make_range(axis, x.rank(), x.rank());
}

// Input 0, in at least the precision of the attribute `stash_type`.
Tensor get_stashed_input(const Node& n) {
  return upcast(n.input(0), n.get_dtype("stash_type", DType::kF32));
}

// With spatial = 0, the parameters have an entry for each element of a batch entry. MXNet wrote
// that value together with per-channel vectors, which their rank identifies.
bool has_per_channel_parameters(const Node& n) {
  return n.get_flag("spatial", true) || n.input(1).rank() == 1;
}

// The scale, bias, mean or variance at `input`, reshaped to broadcast against `x`.
Tensor get_batch_norm_input(const Node& n, std::size_t input, Tensor x) {
  if (has_per_channel_parameters(n)) return get_per_channel_input(n, input, x);
  require_shape(n.input(input), slice(x.shape(), 1, x.rank()), fmt::format("input {}", input));
  return cast(n.input(input), upcast(x).dtype());
}

Values lower_training_batch_norm(const Node& n, Tensor x, double epsilon, double momentum) {
  std::vector<Sym> reduced_axes{0};
  if (has_per_channel_parameters(n)) {
    for (std::size_t axis = 2; axis < x.rank(); ++axis) reduced_axes.emplace_back(axis);
  }
  const Standardized s = standardize(x, Axes(reduced_axes, x.rank()), epsilon);
  const auto update_running_statistic = [&](std::size_t input, Tensor current) {
    const auto blend = [&](Scalar running_value, Scalar batch_value) {
      return cast(running_value * momentum + batch_value * (1 - momentum), n.input(input).dtype());
    };
    return reshape(elementwise(get_batch_norm_input(n, input, x), current, blend),
                   n.input(input).shape());
  };
  return {apply_affine(s.values, get_batch_norm_input(n, 1, x), get_batch_norm_input(n, 2, x),
                       x.dtype()),
          update_running_statistic(3, s.mean), update_running_statistic(4, s.variance)};
}

Values lower_batch_norm(const Node& n) {
  const Tensor input = require_float(n.input_of_rank_at_least(0, 1));
  const Tensor x = input.rank() == 1 ? unsqueeze(input, 1) : input;
  const double epsilon = n.get_float("epsilon", 1e-5F);
  const double momentum = n.get_float("momentum", 0.9F);
  Values results;
  if (n.get_flag("training_mode") || n.has_output(1)) {
    results = lower_training_batch_norm(n, x, epsilon, momentum);
  } else {
    const auto get_parameter = [&](std::size_t index) { return get_batch_norm_input(n, index, x); };
    const Tensor scale =
        multiply(get_parameter(1), compute_inverse_deviation(get_parameter(4), epsilon));
    const Tensor bias = subtract(get_parameter(2), multiply(get_parameter(3), scale));
    results = {apply_affine(upcast(x), scale, bias, x.dtype())};
  }
  results[0] = reshape(results[0], input.shape());
  return results;
}

Tensor lower_instance_norm(const Node& n) {
  const Tensor x = n.input_of_rank_at_least(0, 2);
  return apply_affine(standardize(x, get_trailing_axes(2, x), n.get_float("epsilon", 1e-5F)).values,
                      get_per_channel_input(n, 1, x), get_per_channel_input(n, 2, x), x.dtype());
}

Tensor lower_group_norm(const Node& n) {
  const Tensor x = n.input_of_rank_at_least(0, 2);
  const Sym groups = n.get_positive("num_groups");
  const Shape& shape = x.shape();
  require(equal(shape[1] % groups, 0),
          "the channel count is {}, expected a multiple of the group count {}", {shape[1], groups});
  const Tensor grouped =
      reshape(get_stashed_input(n),
              join({{shape[0], groups, shape[1] / groups}, slice(shape, 2, x.rank())}));
  const Tensor y =
      standardize(grouped, get_trailing_axes(2, grouped), n.get_float("epsilon", 1e-5F)).values;
  // Before opset 21 the scale and the bias have one entry for each group.
  if (n.version < 21) {
    return reshape(
        apply_affine(y, get_per_channel_input(n, 1, y), get_per_channel_input(n, 2, y), x.dtype()),
        shape);
  }
  return apply_affine(reshape(y, shape), get_per_channel_input(n, 1, x),
                      get_per_channel_input(n, 2, x), x.dtype());
}

Values lower_layer_norm(const Node& n) {
  const Tensor x = n.input(0);
  const Standardized s =
      standardize(get_stashed_input(n), get_trailing_axes(n.get_axis("axis", x.rank(), -1), x),
                  n.get_float("epsilon", 1e-5F));
  const DType stash = n.get_dtype("stash_type", DType::kF32);
  return {apply_affine(s.values, n.input(1), n.optional_input(2), x.dtype()), cast(s.mean, stash),
          cast(s.inverse_deviation, stash)};
}

Values lower_rms_norm(const Node& n) {
  const Tensor x = n.input(0);
  const Standardized s =
      standardize(get_stashed_input(n), get_trailing_axes(n.get_axis("axis", x.rank(), -1), x),
                  n.get_float("epsilon", 1e-5F), Centering::kOnZero);
  return {apply_affine(s.values, n.input(1), {}, require_float(n.input(1), "the scale").dtype()),
          cast(s.inverse_deviation, DType::kF32)};
}

template <Centering kCentering>
Values lower_skip_layer_norm(const Node& n) {
  const Tensor x = n.input_of_rank_at_least(0, 1);
  const bool is_centered = kCentering == Centering::kOnMean;
  const Tensor bias = n.optional_input(is_centered ? 4 : 3);
  const Tensor biased = bias ? add(upcast(x), upcast(bias)) : upcast(x);
  const Tensor sum = add(biased, broadcast_to(upcast(n.input(1)), x.shape()));
  const Standardized s = standardize(sum, get_trailing_axes(x.rank() - 1, x),
                                     n.get_float("epsilon", 1e-12F), kCentering);
  return {
      apply_affine(s.values, n.input(2), is_centered ? n.optional_input(3) : Tensor(), x.dtype()),
      is_centered ? s.mean : full(s.variance.shape(), literal(DType::kF32, 0)), s.inverse_deviation,
      cast(sum, x.dtype())};
}

Values lower_embed_layer_norm(const Node& n) {
  const Tensor tokens = n.input(0, 2);
  const auto embed = [&](std::size_t table, Tensor ids) {
    return upcast(apply_as(n, "Gather", {n.input(table, 2), broadcast_to(ids, tokens.shape())}));
  };
  const Tensor positions =
      n.has_input(8) ? n.input(8) : map(tokens.shape(), [](Index i) { return integer(i[1]); });
  Tensor sum = add(embed(2, tokens), embed(3, positions));
  if (n.has_input(1)) sum = add(sum, embed(4, n.input(1)));
  const Tensor y =
      standardize(sum, get_trailing_axes(2, sum), n.get_float("epsilon", 1e-12F)).values;

  const Tensor mask = n.has_input(7) ? n.input(7, 2) : full(tokens.shape(), integer(0));
  const Tensor ones = elementwise(mask, [](Scalar m) { return cast(equal(m, 1), DType::kI32); });
  const Tensor lengths = select_index(reduce(ScalarOp::kAdd, ones, Axes::make_single(1, 2)), 1, 0);
  const DType dtype = n.input(2).dtype();
  return {apply_affine(y, n.input(5), n.input(6), dtype), lengths, cast(sum, dtype)};
}

Tensor lower_mean_variance_norm(const Node& n) {
  const Tensor x = n.input(0);
  const Standardized s = standardize(x, Axes(to_shape(n.get("axes", Ints{0, 2, 3})), x.rank()), 0);
  return elementwise(subtract(upcast(x), s.mean), s.variance, [&](Scalar offset, Scalar variance) {
    return cast(offset / (sqrt(variance) + 1e-9), x.dtype());
  });
}

Tensor lower_lp_norm(const Node& n) {
  const Tensor x = upcast(require_float(n.input(0)));
  const double p = n.get_positive("p", 2);
  const Tensor powers = elementwise(x, [&](Scalar v) { return constant_power(abs(v), p); });
  const Axes axes = Axes::make_single(n.get_axis("axis", x.rank(), -1), x.rank());
  const Tensor norm = elementwise(reduce(ScalarOp::kAdd, powers, axes),
                                  [&](Scalar sum) { return constant_power(sum, 1 / p); });
  return elementwise(x, norm, [&](Scalar v, Scalar length) {
    return cast(select(equal(length, 0), 0, v / length), n.input(0).dtype());
  });
}

Tensor lower_lrn(const Node& n) {
  const Tensor x = upcast(require_float(n.input_of_rank_at_least(0, 2)));
  const std::int64_t size = n.get_positive("size");
  const Tensor squares = map(x.shape(), [&](Index i) {
    return reduce(ScalarOp::kAdd, {size}, [&](Index r) {
      const Sym channel = i[1] + r[0] - (size - 1) / 2;
      const Scalar v = x[replace_at(i, 1, channel)];
      return guard(in_bounds(channel, x.shape()[1]), v * v, literal(x.dtype(), 0));
    });
  });
  return elementwise(x, squares, [&](Scalar v, Scalar sum) {
    const Scalar base = mul_add(sum, n.get_float("alpha", 1e-4F) / size, n.get_float("bias", 1));
    return cast(v / constant_power(base, n.get_float("beta", 0.75F)), n.input(0).dtype());
  });
}

}  // namespace

OperatorList get_normalization_operators() {
  return {
      {"BatchNormalization", 7, lower_batch_norm},
      {"GroupNormalization", 18, lower_group_norm},
      {"InstanceNormalization", 1, lower_instance_norm},
      {"LRN", 1, lower_lrn},
      // ONNX Runtime's optimizer emits it in models of any opset.
      {"LayerNormalization", 1, lower_layer_norm},
      {"LpNormalization", 1, lower_lp_norm},
      {"MeanVarianceNormalization", 9, lower_mean_variance_norm},
      {"RMSNormalization", 23, lower_rms_norm},
      {"SimplifiedLayerNormalization", 1, lower_rms_norm},
      {"EmbedLayerNormalization", 1, lower_embed_layer_norm, kMicrosoft},
      {"SimplifiedLayerNormalization", 1, lower_rms_norm, kMicrosoft},
      {"SkipLayerNormalization", 1, lower_skip_layer_norm<Centering::kOnMean>, kMicrosoft},
      {"SkipSimplifiedLayerNormalization", 1, lower_skip_layer_norm<Centering::kOnZero>,
       kMicrosoft},
  };
}

}  // namespace lithe::ops
