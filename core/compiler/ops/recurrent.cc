// Recurrent operators, which carry a state across time steps.
#include "core/compiler/ops/recurrent.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/compiler/ir/control.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ops/contraction.h"
#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/heads.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

struct GateFunction {
  std::string_view name;
  Scalar (*function)(Scalar x, double alpha, double beta);
  int parameter_count = 0;
  double alpha = 0;
  double beta = 0;
};

constexpr std::array<GateFunction, 11> kGateFunctions{{
    {"relu", [](Scalar x, double, double) { return max(x, 0); }},
    {"tanh", [](Scalar x, double, double) { return tanh(x); }},
    {"sigmoid", [](Scalar x, double, double) { return sigmoid(x); }},
    {"softsign", [](Scalar x, double, double) { return softsign(x); }},
    {"softplus", [](Scalar x, double, double) { return softplus(x); }},
    {"affine", [](Scalar x, double a, double b) { return mul_add(x, a, b); }, 2, 1},
    {"scaledtanh", [](Scalar x, double a, double b) { return a * tanh(b * x); }, 2, 1, 1},
    {"hardsigmoid", hard_sigmoid, 2, 0.2, 0.5},
    {"leakyrelu", [](Scalar x, double a, double) { return leaky_relu(x, a); }, 1, 0.01},
    {"thresholdedrelu", [](Scalar x, double a, double) { return thresholded_relu(x, a); }, 1, 1},
    {"elu", [](Scalar x, double a, double) { return elu(x, a); }, 1, 1},
}};

// The activations of all directions. Each consumes `parameter_count` values: the next entry of
// `activation_alpha`, then that of `activation_beta`.
std::vector<GateFunction> get_gate_functions(const Node& n,
                                             const std::vector<std::string>& defaults,
                                             std::size_t direction_count) {
  std::vector<std::string> names = n.get("activations", defaults);
  if (names.size() == defaults.size() && direction_count == 2) {
    for (std::size_t k = 0; k < defaults.size(); ++k) names.push_back(std::string(names[k]));
  }
  if (names.size() < defaults.size() * direction_count) {
    fail("the attribute 'activations' has {} entries, expected {}", names.size(),
         defaults.size() * direction_count);
  }
  const auto alphas = n.get("activation_alpha", std::vector<float>());
  const auto betas = n.get("activation_beta", std::vector<float>());
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (std::string& name : names) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto* known = std::ranges::find(kGateFunctions, name, &GateFunction::name);
    if (known == kGateFunctions.end())
      fail("the attribute 'activations' contains '{}', which ONNX does not define", name);
    GateFunction& function = functions.emplace_back(*known);
    if (function.parameter_count >= 1 && alpha != alphas.end()) function.alpha = *alpha++;
    if (function.parameter_count >= 2 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

// One direction of a layer. The gates are concatenated along the last axis of its tensors.
struct Cell {
  const Node& node;
  Sym direction;
  Sym hidden;
  Tensor weights;  // R transposed: [hidden, gate_count * hidden]
  Tensor bias;     // Rb
  std::span<const GateFunction> functions;
  Tensor (*transform_lhs)(Tensor);

  [[nodiscard]] Tensor slice_gates(Tensor x, int first, int count = 1) const {
    return slice_axis(x, x.rank() - 1, first * hidden, count * hidden);
  }
  [[nodiscard]] Tensor project_state(Tensor state, int first, int count) const {
    return add(matmul(transform_lhs(state), slice_gates(weights, first, count)),
               slice_gates(bias, first, count));
  }
  [[nodiscard]] Tensor apply_function(std::size_t function, Tensor x) const {
    const GateFunction& f = functions[function];
    return elementwise(x, [&](Scalar v) { return f.function(v, f.alpha, f.beta); });
  }
  [[nodiscard]] Tensor activate(std::size_t function, Tensor x) const {
    if (!node.has("clip")) return apply_function(function, x);
    const double limit = node.get<float>("clip");
    return apply_function(function,
                          elementwise(x, [&](Scalar v) { return clamp(v, -limit, limit); }));
  }
};

struct Layer {
  int gate_count;
  std::size_t state_count;
  std::vector<std::string> activations;
  // Computes the next state from the projected `input` and the current `state`.
  Values (*step)(const Cell& cell, Tensor input, const Values& state);
  Tensor (*transform_lhs)(Tensor) = [](Tensor x) { return x; };
};

Values compute_rnn_step(const Cell& cell, Tensor input, const Values& state) {
  return {cell.activate(0, add(input, cell.project_state(state[0], 0, 1)))};
}

// The gates are update, reset and candidate.
Values compute_gru_step(const Cell& cell, Tensor input, const Values& state) {
  const bool is_linear_before_reset = cell.node.get_flag("linear_before_reset");
  const Tensor projected_state = cell.project_state(state[0], 0, is_linear_before_reset ? 3 : 2);
  const auto gate = [&](int k) {
    return cell.activate(0, add(cell.slice_gates(input, k), cell.slice_gates(projected_state, k)));
  };
  const Tensor memory = is_linear_before_reset
                            ? multiply(gate(1), cell.slice_gates(projected_state, 2))
                            : cell.project_state(multiply(gate(1), state[0]), 2, 1);
  const Tensor candidate = cell.activate(1, add(cell.slice_gates(input, 2), memory));
  return {elementwise({gate(0), candidate, state[0]},
                      [](Scalars s) { return (1 - s[0]) * s[1] + s[0] * s[2]; })};
}

// The gates are input, output, forget and candidate.
Values compute_lstm_step(const Cell& cell, Tensor input, const Values& state) {
  const Node& n = cell.node;
  const Tensor preactivations = add(input, cell.project_state(state[0], 0, 4));
  const auto gate = [&](int k, Tensor memory) {
    if (!n.has_input(7)) return cell.activate(0, cell.slice_gates(preactivations, k));
    const Tensor peephole =
        cell.slice_gates(select_index(upcast(n.input(7)), 0, cell.direction), k);
    return cell.activate(0, add(cell.slice_gates(preactivations, k), multiply(peephole, memory)));
  };
  const Tensor input_gate = gate(0, state[1]);
  const Tensor forget_gate = n.get_flag("input_forget")
                                 ? elementwise(input_gate, [](Scalar g) { return 1 - g; })
                                 : gate(2, state[1]);
  const Tensor memory =
      add(multiply(forget_gate, state[1]),
          multiply(input_gate, cell.activate(1, cell.slice_gates(preactivations, 3))));
  return {multiply(gate(1, memory), cell.apply_function(2, memory)), memory};
}

// Builds the loop for one direction over `x`, of shape [time, batch, feature]. Returns the final
// state, followed by the stacked outputs.
Values build_direction(const Node& n, const Layer& layer, const Cell& cell, Tensor x,
                       const Values& initial, bool is_backward) {
  const auto check_length = [&](Scalar length) {
    return checked(less_equal(0, length) & less_equal(length, integer(x.shape()[0])), length,
                   "an entry of sequence_lens is outside [0, seq_length]");
  };
  const Tensor lengths =
      n.has_input(4) ? elementwise(cast(n.input(4), DType::kI64), check_length) : Tensor();
  const auto apply_direction = [&](Tensor steps) {
    if (!is_backward) return steps;
    return lengths ? apply_as(n, "ReverseSequence", {steps, lengths}) : flip(steps, 0);
  };
  Tensor inputs = matmul(cell.transform_lhs(x),
                         transpose(select_index(upcast(n.input(1)), 0, cell.direction), {{1, 0}}));
  if (n.has_input(3)) {
    inputs = add(inputs, cell.slice_gates(select_index(upcast(n.input(3)), 0, cell.direction), 0,
                                          layer.gate_count));
  }
  inputs = apply_direction(inputs);
  Values results =
      make_stacking_loop(x.shape()[0], initial, [&](Sym iteration, const Values& state) {
        Values next = layer.step(cell, select_index(inputs, 0, iteration), state);
        next.push_back(next[0]);
        // Past its length, a sequence keeps its state and outputs 0.
        for (std::size_t k = 0; lengths && k < next.size(); ++k) {
          next[k] = map(next[k].shape(), [&](Index i) {
            return select(less(integer(iteration), lengths[{i[0]}]), next[k][i],
                          k < state.size() ? state[k][i] : 0);
          });
        }
        return next;
      });
  results.back() = apply_direction(results.back());
  // As in ONNX Runtime, the final state of an empty sequence is 0, not the initial state.
  for (Tensor& state : std::span(results).first(initial.size())) {
    state = map(state.shape(), [&](Index i) {
      return select(less(0, lengths ? lengths[{i[0]}] : integer(x.shape()[0])), state[i], 0);
    });
  }
  return results;
}

Values lower_recurrent_layer(const Node& n, const Layer& layer) {
  const auto swap_layout = [&](Tensor t) {
    return n.get_flag("layout") ? transpose(t, {{1, 0, 2}}) : t;
  };
  const DType dtype = require_float(n.input(0, 3)).dtype();
  const Tensor x = swap_layout(upcast(n.input(0)));
  const auto direction = n.get_choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t direction_count = direction == "bidirectional" ? 2 : 1;
  const Sym hidden =
      n.has("hidden_size") ? n.get_positive("hidden_size") : n.input(2, 3).shape()[2];
  const Sym width = layer.gate_count * hidden;
  const Shape state_shape{x.shape()[1], hidden};
  require_shape(n.input(1), {direction_count, width, x.shape()[2]}, "W");
  require_shape(n.input(2), {direction_count, width, hidden}, "R");
  if (n.has_input(3)) require_shape(n.input(3), {direction_count, 2 * width}, "B");
  if (n.has_input(4))
    require_shape(require_integer(n.input(4), "the lengths"), {x.shape()[1]}, "the lengths");
  if (layer.state_count == 2 && n.has_input(7))
    require_shape(n.input(7), {direction_count, 3 * hidden}, "P");
  const std::vector<GateFunction> functions =
      get_gate_functions(n, layer.activations, direction_count);
  const Scalar zero = literal(x.dtype(), 0);
  // The slice of `t` for direction `d`, with the extents checked above.
  const auto get_direction_slice = [](Tensor t, std::int64_t d, const Shape& shape, Sym start = 0) {
    return map(shape, [&](Index i) {
      return cast(t[join({{d}, replace_at(i, 0, i[0] + start)})], get_compute_type(t.dtype()));
    });
  };

  std::vector<Values> outputs(1 + layer.state_count);
  for (std::int64_t d = 0; d < direction_count; ++d) {
    Values initial(layer.state_count, full(state_shape, zero));
    for (std::size_t k = 0; k < layer.state_count; ++k) {
      if (!n.has_input(5 + k)) continue;
      const Tensor initial_state = swap_layout(n.input(5 + k, 3));
      require_shape(initial_state, join({{direction_count}, state_shape}), "an initial state");
      initial[k] = get_direction_slice(initial_state, d, state_shape);
    }
    const Cell cell{
        n,
        d,
        hidden,
        transpose(get_direction_slice(n.input(2), d, {width, hidden}), {{1, 0}}),
        n.has_input(3) ? get_direction_slice(n.input(3), d, {width}, width) : full({width}, zero),
        std::span(functions).subspan(d * layer.activations.size()),
        layer.transform_lhs};
    const Values results =
        build_direction(n, layer, cell, x, initial, d == 1 || direction == "reverse");
    outputs[0].push_back(unsqueeze(results.back(), 1));
    for (std::size_t k = 0; k < layer.state_count; ++k)
      outputs[1 + k].push_back(unsqueeze(results[k], 0));
  }
  const Tensor steps = cast(concat(outputs[0], 1), dtype);
  Values results{n.get_flag("layout") ? transpose(steps, {{2, 0, 1, 3}}) : steps};
  for (std::size_t k = 1; k < outputs.size(); ++k) {
    results.push_back(swap_layout(cast(concat(outputs[k], 0), dtype)));
  }
  return results;
}

Values lower_rnn(const Node& n) {
  return lower_recurrent_layer(n, {1, 1, {"tanh"}, compute_rnn_step});
}
Values lower_gru(const Node& n) {
  return lower_recurrent_layer(n, {3, 1, {"sigmoid", "tanh"}, compute_gru_step});
}
Values lower_lstm(const Node& n) { return lower_lstm_with_transform(n, Layer().transform_lhs); }

Values lower_linear_attention(const Node& n) {
  const auto rule = n.get_choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const Sym heads = n.get_positive("kv_num_heads");
  const auto get_head_input = [&](std::size_t input, Sym count) {
    return split_heads(upcast(require_float(n.input(input))), count);
  };
  const Tensor query = get_head_input(0, n.get_positive("q_num_heads"));
  const Shape key_shape = replace_at(query.shape(), 1, heads);
  const Tensor key = broadcast_to(get_head_input(1, heads), key_shape);
  const Shape value_shape = replace_at(key_shape, 3, get_head_input(2, heads).shape()[3]);
  const Tensor value = broadcast_to(get_head_input(2, heads), value_shape);
  if (!rule.starts_with("gated")) n.ignore_input(4);
  if (!rule.ends_with("delta")) n.ignore_input(5);
  const Tensor decay =
      rule.starts_with("gated") ? broadcast_to(get_head_input(4, heads), key_shape) : Tensor();
  const Tensor rate = rule.ends_with("delta")
                          ? broadcast_to(get_head_input(5, n.input(5, 3).shape()[2]), value_shape)
                          : Tensor();
  const Shape state_shape = replace_at(value_shape, 2, key_shape[3]);
  const Tensor initial = n.has_input(3) ? broadcast_to(upcast(n.input(3, 4)), state_shape)
                                        : full(state_shape, literal(query.dtype(), 0));

  const Values results =
      make_stacking_loop(query.shape()[2], {initial}, [&](Sym iteration, const Values& state) {
        const auto row = [&](Tensor x) { return slice_axis(x, 2, iteration, 1); };
        const auto column = [&](Tensor x) { return transpose(row(x), {{0, 1, 3, 2}}); };
        Tensor memory = decay ? multiply(state[0], elementwise(column(decay), ir::exp)) : state[0];
        const Tensor update =
            rate ? multiply(row(rate), subtract(row(value), matmul(row(key), memory))) : row(value);
        memory = add(memory, multiply(column(key), update));
        return Values{
            memory, select_index(matmul(row(query), repeat_heads(memory, query.shape()[1])), 2, 0)};
      });
  const Scalar scale = get_score_scale(n, query);
  const Tensor output = elementwise(merge_heads(transpose(results[1], {{1, 2, 0, 3}})),
                                    [&](Scalar x) { return cast(x * scale, n.input(0).dtype()); });
  return {output, cast(results[0], n.input(n.has_input(3) ? 3 : 0).dtype())};
}

Values lower_causal_conv(const Node& n) {
  const Tensor x = require_float(n.input(0, 3));
  const Tensor weights = upcast(n.input(1, 3));
  const Sym taps = weights.shape()[2];
  require_shape(weights, {x.shape()[1], 1, taps}, "the weights");
  const Shape state_shape = replace_at(x.shape(), 2, require_extent(taps - 1));
  const Tensor past = n.has_input(3) ? n.input(3) : full(state_shape, literal(x.dtype(), 0));
  require_shape(past, state_shape, "the past state");
  const Tensor history = concat({past, x}, 2);
  const Tensor upcast_history = upcast(history);
  Tensor y = map(x.shape(), [&](Index i) {
    return reduce(ScalarOp::kAdd, {taps}, [&](Index k) {
      return upcast_history[{i[0], i[1], i[2] + k[0]}] * weights[{i[1], 0, k[0]}];
    });
  });
  if (n.has_input(2)) y = add(y, broadcast_to(align_to_axis(upcast(n.input(2)), 1, 3), y.shape()));
  if (n.get_choice("activation", {"none", "silu", "swish"}) != "none")
    y = apply_as(n, "Swish", {y});
  return {cast(y, x.dtype()), slice_axis(history, 2, x.shape()[2], state_shape[2])};
}

}  // namespace

Values lower_lstm_with_transform(const Node& n, Tensor (*transform_lhs)(Tensor)) {
  return lower_recurrent_layer(
      n, {4, 2, {"sigmoid", "tanh", "tanh"}, compute_lstm_step, transform_lhs});
}

OperatorList get_recurrent_operators() {
  return {
      {"CausalConvWithState", 27, lower_causal_conv},
      {"GRU", 7, lower_gru},
      {"LSTM", 7, lower_lstm},
      {"LinearAttention", 27, lower_linear_attention},
      {"RNN", 7, lower_rnn},
  };
}

}  // namespace lithe::ops
