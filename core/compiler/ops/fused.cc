// Fused operators that ONNX Runtime's optimizer emits, decomposed into standard operators.
#include <algorithm>
#include <numeric>

#include "core/compiler/ops/contraction.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

Tensor lower_fused_matmul(const Node& n) {
  const auto get_operand = [&](std::size_t input, const std::string& name) {
    const Tensor x = n.input(input);
    const bool transposes_batch = n.get_flag("transBatch" + name);
    const bool transposes = n.get_flag("trans" + name);
    if (x.rank() < 2) return x;
    std::vector<std::size_t> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    if (transposes_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (transposes) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
    return transpose(x, {order});
  };
  return elementwise(matmul(get_operand(0, "A"), get_operand(1, "B")),
                     [&](Scalar x) { return x * n.get_float("alpha", 1); });
}

// Lowers `n`, with its inputs and attributes, as the default-domain operator `op`.
Tensor lower_unfused(Node n, std::string_view op) {
  n.domain.clear();
  n.op = op;
  return apply_delegate(n)[0];
}

Tensor apply_activation(const Node& n, Tensor x, const Attributes& parameters) {
  if (!n.has("activation")) return x;
  return apply_as(
      n,
      n.get_choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip",
                                  "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"}),
      {x}, parameters);
}

Tensor lower_fused_conv(const Node& n) {
  Tensor y = lower_unfused(n, "Conv");
  if (n.has_input(3)) y = add(y, n.input(3));
  const auto values = n.get("activation_params", std::vector<float>());
  const bool is_clip = n.get("activation", std::string()) == "Clip";
  Attributes parameters;
  if (!values.empty()) parameters[is_clip ? "min" : "alpha"] = values[0];
  if (values.size() > 1) parameters[is_clip ? "max" : "beta"] = values[1];
  return apply_activation(n, y, parameters);
}

Tensor lower_fused_gemm(const Node& n) {
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (n.has("activation_" + name)) parameters[name] = n.get<float>("activation_" + name);
  }
  return apply_activation(n, lower_unfused(n, "Gemm"), parameters);
}

}  // namespace

OperatorList get_fused_operators() {
  return {
      {"FusedConv", 1, lower_fused_conv, kMicrosoft},
      {"FusedGemm", 1, lower_fused_gemm, kMicrosoft},
      {"FusedMatMul", 1, lower_fused_matmul, kMicrosoft},
  };
}

}  // namespace lithe::ops
