// Activation functions, and Dropout.
#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// Lowers an elementwise operator whose `kFunction` reads the node's attributes.
template <Scalar (*kFunction)(const Node&, Scalar)>
Tensor lower_with_attributes(const Node& n) {
  return map_floats(n.input(0), [&](Scalar x) { return kFunction(n, x); });
}

template <Scalar (*kFunction)(Scalar)>
Tensor lower_unary(const Node& n) {
  return map_floats(n.input(0), kFunction);
}

template <Scalar (*kFunction)(Scalar)>
Tensor lower_with_bias(const Node& n) {
  return map_floats(n.has_input(1) ? add(n.input(0), n.input(1)) : n.input(0), kFunction);
}

Scalar compute_celu(const Node& n, Scalar x) {
  const double alpha = n.get_float("alpha", 1);
  return max(x, 0) + min(alpha * exp_minus_one(x / alpha), 0);
}

Scalar compute_elu(const Node& n, Scalar x) { return elu(x, n.get_float("alpha", 1)); }

Scalar compute_gelu(const Node& n, Scalar x) {
  return n.get_choice("approximate", {"none", "tanh"}) == "tanh" ? gelu_tanh(x) : gelu(x);
}

Scalar compute_hard_sigmoid(const Node& n, Scalar x) {
  return hard_sigmoid(x, n.get_float("alpha", 0.2F), n.get_float("beta", 0.5F));
}

Scalar hard_swish(Scalar x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Scalar compute_leaky_relu(const Node& n, Scalar x) {
  return leaky_relu(x, n.get_float("alpha", 0.01F));
}

// With e = exp(x) and p = e (e + 2), tanh(log(1 + e)) = p / (p + 2), which rounds to 1 for x >= 20.
Scalar mish(Scalar x) {
  const Scalar e = exp(min(x, 20));
  return x * (e * (e + 2) / mul_add(e, e + 2, 2));
}

Scalar compute_selu(const Node& n, Scalar x) {
  return n.get_float("gamma", 1.05070102F) * elu(x, n.get_float("alpha", 1.67326319F));
}

Scalar compute_swish(const Node& n, Scalar x) {
  return x / (1 + exp(x * -n.get_float("alpha", 1)));
}

Scalar compute_quick_gelu(const Node& n, Scalar x) {
  return x / (1 + exp(x * -n.get_float("alpha", 1.702F)));
}

Scalar compute_thresholded_relu(const Node& n, Scalar x) {
  return thresholded_relu(x, n.get_float("alpha", 1));
}

Tensor lower_relu(const Node& n) {
  return elementwise(require_number(n.input(0)), [](Scalar x) { return max(x, 0); });
}

Tensor lower_prelu(const Node& n) {
  const Tensor x = require_number(n.input(0));
  require_same_dtype(x, n.input(1));
  return elementwise(x, broadcast_to(n.input(1), x.shape()), leaky_relu);
}

Tensor lower_shrink(const Node& n) {
  const Tensor x = require_number(n.input(0));
  const double bias = n.get_float("bias", 0);
  const double threshold = n.get_float("lambd", 0.5F);
  const Tensor float_x = is_float(x.dtype()) ? x : cast(x, DType::kF64);
  const auto function = [&](Scalar v) {
    return select(less(v, -threshold), v + bias, select(less(threshold, v), v - bias, 0));
  };
  return cast(map_floats(float_x, function), x.dtype());
}

Values lower_dropout(const Node& n) {
  const Tensor x = require_float(n.input(0));
  const DType mask_type = n.version < 10 ? x.dtype() : DType::kBool;
  const Scalar is_training =
      n.has_input(2) ? cast(n.scalar_input(2), DType::kBool) : literal(DType::kBool, 0);
  if (is_training.sym() == Sym(0)) {
    n.ignore_attributes({"ratio", "seed"});
    n.ignore_input(1);
    return {x, full(x.shape(), literal(mask_type, 1))};
  }

  const Scalar requested_ratio = n.has_input(1) ? n.scalar_input(1) : Scalar(0.5);
  const Scalar ratio = select(is_training, cast(requested_ratio, DType::kF32), 0);
  Attributes random_attributes{{"dtype", static_cast<std::int64_t>(DType::kF32)}};
  if (n.has("seed")) random_attributes["seed"] = n.get<float>("seed");
  const Tensor mask = elementwise(apply_as(n, "RandomUniformLike", {x}, random_attributes),
                                  [&](Scalar uniform) { return less_equal(ratio, uniform); });
  const auto scale_or_drop = [&](Scalar element, Scalar is_kept) {
    return select(is_kept, element * cast(1 / (1 - ratio), x.dtype()), 0);
  };
  return {elementwise(x, mask, scale_or_drop), mask};
}

}  // namespace

OperatorList get_activation_operators() {
  return {
      {"Celu", 12, lower_with_attributes<compute_celu>},
      {"Dropout", 7, lower_dropout},
      {"Elu", 1, lower_with_attributes<compute_elu>},
      {"Gelu", 20, lower_with_attributes<compute_gelu>},
      {"HardSigmoid", 1, lower_with_attributes<compute_hard_sigmoid>},
      {"HardSwish", 14, lower_unary<hard_swish>},
      {"LeakyRelu", 1, lower_with_attributes<compute_leaky_relu>},
      {"Mish", 18, lower_unary<mish>},
      {"PRelu", 7, lower_prelu},
      {"Relu", 1, lower_relu},
      {"Selu", 6, lower_with_attributes<compute_selu>},
      {"Shrink", 9, lower_shrink},
      {"Sigmoid", 1, lower_unary<sigmoid>},
      {"Softplus", 1, lower_unary<softplus>},
      {"Softsign", 1, lower_unary<softsign>},
      {"Swish", 24, lower_with_attributes<compute_swish>},
      {"ThresholdedRelu", 1, lower_with_attributes<compute_thresholded_relu>},
      {"BiasGelu", 1, lower_with_bias<gelu>, kMicrosoft},
      {"FastGelu", 1, lower_with_bias<gelu_tanh>, kMicrosoft},
      {"Gelu", 1, lower_unary<gelu>, kMicrosoft},
      {"QuickGelu", 1, lower_with_attributes<compute_quick_gelu>, kMicrosoft},
  };
}

}  // namespace lithe::ops
