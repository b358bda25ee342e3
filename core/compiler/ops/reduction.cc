// Reductions, scans, the softmax family and losses.
#include <limits>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

using Reduction = Tensor (*)(Tensor x, const Axes& axes);

Tensor apply_keepdims(const Node& n, Tensor reduced, const Axes& axes) {
  return n.get_flag("keepdims", true) ? reduced : reshape(reduced, axes.remove(reduced.shape()));
}

template <Reduction kReduction>
Tensor lower_reduction(const Node& n) {
  const Tensor x = n.input(0);
  const std::vector<Sym> listed = n.get_list("axes", 1).value_or(std::vector<Sym>());
  const Axes axes = !n.get_flag("noop_with_empty_axes") && listed.empty()
                        ? Axes::make_range(0, x.rank(), x.rank())
                        : Axes(listed, x.rank());
  const Tensor numbers =
      x.dtype() == DType::kBool ? cast(x, DType::kU8) : upcast(require_number(x));
  Tensor result = kReduction(numbers, axes);
  return apply_keepdims(n, cast(result, x.dtype()), axes);
}

Tensor to_float(Tensor x) { return is_float(x.dtype()) ? x : cast(x, DType::kF64); }

template <ScalarOp kCombiner>
Tensor reduce_with(Tensor x, const Axes& axes) {
  return reduce(kCombiner, x, axes);
}

Tensor sum(Tensor x, const Axes& axes) { return reduce(ScalarOp::kAdd, x, axes); }
Tensor sum_of_squares(Tensor x, const Axes& axes) { return sum(multiply(x, x), axes); }
Tensor l1_norm(Tensor x, const Axes& axes) { return sum(elementwise(x, ir::abs), axes); }
Tensor l2_norm(Tensor x, const Axes& axes) {
  return elementwise(sum_of_squares(to_float(x), axes), ir::sqrt);
}
Tensor log_sum(Tensor x, const Axes& axes) { return elementwise(sum(to_float(x), axes), ir::log); }

// The sum of the elements may overflow even though the mean cannot, so this sums the quotients and
// the remainders by `count` separately. The result is rounded toward zero.
Tensor compute_64_bit_mean(Tensor x, const Axes& axes, Scalar count) {
  const Tensor quotients = elementwise(x, [&](Scalar v) { return v / count; });
  const Tensor remainders =
      elementwise(x, quotients, [&](Scalar v, Scalar q) { return v - q * count; });
  return elementwise(sum(quotients, axes), sum(remainders, axes), [&](Scalar q, Scalar r) {
    const Scalar quotient = q + r / count;
    const Scalar remainder = r - r / count * count;
    return select(less(0, quotient) & less(remainder, 0), quotient - 1,
                  select(less(quotient, 0) & less(0, remainder), quotient + 1, quotient));
  });
}

// The mean of no elements is 0, as in ONNX Runtime.
Tensor reduce_mean(Tensor x, const Axes& axes) {
  const Scalar count = integer(max(count_elements(axes.isolate(x.shape())), 1));
  if (is_integer(x.dtype())) {
    if (get_info(x.dtype()).bits == 64) return compute_64_bit_mean(x, axes, cast(count, x.dtype()));
    x = cast(x, DType::kI64);
  }
  return elementwise(sum(x, axes), [&](Scalar total) { return total / cast(count, x.dtype()); });
}

Tensor log_sum_exp(Tensor x, const Axes& axes) {
  x = to_float(x);
  // An infinite maximum is not subtracted, because inf - inf is NaN and the result is infinite
  // anyway.
  const Tensor shift = elementwise(reduce(ScalarOp::kMax, x, axes), [](Scalar maximum) {
    return select(less(abs(maximum), std::numeric_limits<double>::infinity()), maximum, 0);
  });
  return add(log_sum(elementwise(subtract(x, shift), ir::exp), axes), shift);
}

// The first or last index of the extremum along `axis`. NaN takes precedence over all numbers.
Tensor find_extremum_index(ScalarOp extremum, Tensor x, std::size_t axis, ScalarOp tie_break) {
  const Axes axes = Axes::make_single(axis, x.rank());
  const Tensor extreme_value = reduce(extremum, x, axes);
  const Tensor indices = map(x.shape(), [&](Index i) {
    Scalar is_extremum = equal(x[i], extreme_value[replace_at(i, axis, 0)]);
    if (is_float(x.dtype())) is_extremum = is_extremum | is_nan(x[i]);
    return select(is_extremum, integer(i[axis]), identity(tie_break, DType::kI64));
  });
  return reduce(tie_break, indices, axes);
}

template <ScalarOp kExtremum>
Tensor lower_arg_extremum(const Node& n) {
  const Tensor x = require_number(n.input(0));
  const std::size_t axis = n.get_axis("axis", x.rank(), 0);
  require(less(0, x.shape()[axis]), "the axis has size 0, expected at least 1");
  const ScalarOp tie_break = n.get_flag("select_last_index") ? ScalarOp::kMax : ScalarOp::kMin;
  return apply_keepdims(n, find_extremum_index(kExtremum, x, axis, tie_break),
                        Axes::make_single(axis, x.rank()));
}

// Before opset 13, the softmax family flattens the axes from `axis` on into one.
template <Tensor (*kFunction)(Tensor x, std::size_t axis)>
Tensor lower_softmax_family(const Node& n) {
  const Tensor x = require_float(n.input(0));
  const std::size_t axis = n.get_axis("axis", x.rank(), n.version < 13 ? 1 : -1);
  if (n.version >= 13 || axis + 1 == x.rank()) return kFunction(x, axis);
  const Sym trailing_count = count_elements(slice(x.shape(), axis, x.rank()));
  return reshape(kFunction(reshape(x, join({slice(x.shape(), 0, axis), {trailing_count}})), axis),
                 x.shape());
}

Tensor softmax_along(Tensor x, std::size_t axis) {
  return softmax(x, Axes::make_single(axis, x.rank()));
}

Tensor log_softmax(Tensor x, std::size_t axis) {
  const Axes axes = Axes::make_single(axis, x.rank());
  const Tensor upcast_x = upcast(x);
  const Tensor shifted = subtract(upcast_x, reduce(ScalarOp::kMax, upcast_x, axes));
  // Each maximum contributes exactly 1 to the sum of exponentials. Summing the other terms apart
  // from them preserves a log-probability that is close to 0.
  const auto sum_terms = [&](const std::function<Scalar(Scalar)>& term) {
    return sum(elementwise(shifted, term), axes);
  };
  const Tensor max_count = sum_terms([](Scalar s) { return cast(equal(s, 0), s.dtype()); });
  const Tensor tail = sum_terms([](Scalar s) { return select(equal(s, 0), 0, exp(s)); });
  const Tensor log_total = elementwise(
      max_count, tail, [](Scalar count, Scalar t) { return log_one_plus(count - 1 + t); });
  return cast(subtract(shifted, log_total), x.dtype());
}

Tensor hardmax(Tensor x, std::size_t axis) {
  const Tensor max_index = find_extremum_index(ScalarOp::kMax, x, axis, ScalarOp::kMin);
  return map(x.shape(), [&](Index i) {
    return cast(equal(max_index[replace_at(i, axis, 0)], integer(i[axis])), x.dtype());
  });
}

template <ScalarOp kCombiner>
Tensor lower_cumulative(const Node& n) {
  const Tensor x = require_number(n.input(0));
  Tensor rows = reshape(upcast(x), flatten_around_axis(x.shape(), n.integer_input(1)));
  if (n.get_flag("reverse")) rows = flip(rows, 1);
  if (n.get_flag("exclusive"))
    rows = pad(rows, {0, 1, 0}, {0, -1, 0}, identity(kCombiner, rows.dtype()));
  rows = prefix(kCombiner, rows, 1);
  return cast(reshape(n.get_flag("reverse") ? flip(rows, 1) : rows, x.shape()), x.dtype());
}

Tensor compute_nll_loss(const Node& n, Tensor log_probabilities) {
  const Tensor x = upcast(log_probabilities);
  const Tensor target = cast(require_integer(n.input(1), "the target"), DType::kI64);
  require_shape(target, Axes::make_single(1, x.rank()).remove(x.shape()), "the target");
  const Sym classes = x.shape()[1];
  const Tensor weights =
      n.has_input(2) ? cast(n.input(2), x.dtype()) : full({classes}, literal(x.dtype(), 1));
  require_shape(weights, {classes}, "the weights");
  // `term` for the target's class, or 0 where the target equals `ignore_index`.
  const auto map_targets = [&](const std::function<Scalar(Index, Sym)>& term) {
    return map(target.shape(), [&](Index i) {
      const Scalar is_ignored = n.has("ignore_index")
                                    ? equal(target[i], integer(n.get<std::int64_t>("ignore_index")))
                                    : literal(DType::kBool, 0);
      return select(is_ignored, 0,
                    term(i, make_checked_index(select(is_ignored, 0, target[i]), classes)));
    });
  };
  Tensor loss = map_targets([&](Index i, Sym label) {
    return -x[join({{i[0], label}, slice(i, 1, i.size())})] * weights[{label}];
  });
  const std::string_view mode = n.get_choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Tensor terms) {
    return reshape(sum(terms, Axes::make_range(0, terms.rank(), terms.rank())), {});
  };
  if (mode != "none") loss = total(loss);
  if (mode == "mean") {
    loss = divide(loss, total(map_targets([&](Index, Sym label) { return weights[{label}]; })));
  }
  return cast(loss, log_probabilities.dtype());
}

Tensor lower_nll_loss(const Node& n) {
  return compute_nll_loss(n, require_float(n.input_of_rank_at_least(0, 2)));
}

Values lower_cross_entropy_loss(const Node& n) {
  const Tensor log_probabilities = log_softmax(require_float(n.input_of_rank_at_least(0, 2)), 1);
  return {compute_nll_loss(n, log_probabilities), log_probabilities};
}

}  // namespace

OperatorList get_reduction_operators() {
  return {
      {"ArgMax", 1, lower_arg_extremum<ScalarOp::kMax>},
      {"ArgMin", 1, lower_arg_extremum<ScalarOp::kMin>},
      {"CumProd", 26, lower_cumulative<ScalarOp::kMul>},
      {"CumSum", 11, lower_cumulative<ScalarOp::kAdd>},
      {"Hardmax", 1, lower_softmax_family<hardmax>},
      {"LogSoftmax", 1, lower_softmax_family<log_softmax>},
      {"NegativeLogLikelihoodLoss", 12, lower_nll_loss},
      {"ReduceL1", 1, lower_reduction<l1_norm>},
      {"ReduceL2", 1, lower_reduction<l2_norm>},
      {"ReduceLogSum", 1, lower_reduction<log_sum>},
      {"ReduceLogSumExp", 1, lower_reduction<log_sum_exp>},
      {"ReduceMax", 1, lower_reduction<reduce_with<ScalarOp::kMax>>},
      {"ReduceMean", 1, lower_reduction<reduce_mean>},
      {"ReduceMin", 1, lower_reduction<reduce_with<ScalarOp::kMin>>},
      {"ReduceProd", 1, lower_reduction<reduce_with<ScalarOp::kMul>>},
      {"ReduceSum", 1, lower_reduction<sum>},
      {"ReduceSumSquare", 1, lower_reduction<sum_of_squares>},
      {"Softmax", 1, lower_softmax_family<softmax_along>},
      {"SoftmaxCrossEntropyLoss", 12, lower_cross_entropy_loss},
  };
}

}  // namespace lithe::ops
