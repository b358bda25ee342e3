// Quantized operators. Integer matmuls and convolutions accumulate exactly, in int32.
#include "core/compiler/ops/contraction.h"
#include "core/compiler/ops/conversion.h"
#include "core/compiler/ops/convolution.h"
#include "core/compiler/ops/recurrent.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

bool is_single(Tensor parameter) { return count_elements(parameter.shape()) == 1; }

// Broadcasts a per-tensor, per-axis or per-block scale or zero point against `x`.
Tensor broadcast_parameter(Tensor parameter, Tensor x, std::int64_t signed_axis,
                           std::int64_t block = 0) {
  if (!parameter) return {};
  if (is_single(parameter)) return reshape(parameter, {});
  if (block == 0) {
    if (parameter.rank() != 1)
      fail("a scale or zero point has rank {}, expected at most 1 without block_size",
           parameter.rank());
    // A dynamic length, which is checked to be 1.
    if (signed_axis >= std::ssize(x.shape())) return reshape(parameter, {});
    return broadcast_to(align_to_axis(parameter, normalize_axis(signed_axis, x.rank()), x.rank()),
                        x.shape());
  }
  if (block < 0) fail("the attribute 'block_size' is {}, expected at least 0", block);
  const std::size_t axis = normalize_axis(signed_axis, x.rank());
  require_shape(parameter, replace_at(x.shape(), axis, ceil_div(x.shape()[axis], block)),
                "the scale and the zero point");
  return map(x.shape(), [&](Index i) { return parameter[replace_at(i, axis, i[axis] / block)]; });
}

// In the functions below, a zero point may be null.
Tensor subtract_zero_point(Tensor x, Tensor zero_point) {
  const DType dtype = is_float(x.dtype()) || (zero_point && is_float(zero_point.dtype()))
                          ? DType::kF32
                          : DType::kI32;
  require_number(x);
  if (!zero_point) return cast(x, dtype);
  zero_point = cast(zero_point, dtype);
  return subtract(cast(x, dtype),
                  zero_point.rank() == 0 ? zero_point : broadcast_to(zero_point, x.shape()));
}

Tensor dequantize(Tensor x, Tensor scale, Tensor zero_point, DType dtype = DType::kF32) {
  return elementwise(
      subtract_zero_point(x, zero_point), require_float(scale, "the scale"),
      [&](Scalar q, Scalar s) { return cast(cast(q, DType::kF32) * cast(s, DType::kF32), dtype); });
}

// Converts `scaled` (x / scale) to the nearest quantized value of `dtype`.
Tensor round_and_saturate(const Node& n, Tensor scaled, Tensor zero_point, DType dtype) {
  const Tensor float_zero_point =
      zero_point ? cast(zero_point, DType::kF32) : full({}, literal(DType::kF32, -0.0));
  return elementwise(cast(scaled, DType::kF32), float_zero_point, [&](Scalar x, Scalar z) {
    if (is_float(dtype)) return convert(n, x + z, dtype);
    const Range limits = get_range(dtype);
    if (get_info(dtype).bits > 16) {
      return cast(cast(clamp(round(x) + z, limits.low, limits.high), DType::kI32), dtype);
    }
    // Each bound compiles to one min or max instruction, and NaN becomes the minimum value.
    const Scalar low = literal(DType::kF32, limits.low) - z;
    const Scalar high = literal(DType::kF32, limits.high) - z;
    x = select(less(low, x), x, low);
    x = select(less(x, high), x, high);
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low mantissa bits.
    const Scalar magic_number = literal(DType::kF32, 0x1.8p23);
    const Scalar offset = cast(z, DType::kI32) - bitcast(magic_number, DType::kI32);
    return cast(bitcast(x + magic_number, DType::kI32) + offset, dtype);
  });
}

// These return the per-tensor scale or zero point at `input`.
Tensor get_scale(const Node& n, std::size_t input) {
  return cast(reshape(require_float(n.input(input), "a scale"), {}), DType::kF32);
}

Tensor get_optional_scalar(const Node& n, std::size_t input) {
  return n.has_input(input) ? reshape(n.input(input), {}) : Tensor();
}

Tensor lower_quantize_linear(const Node& n) {
  const Tensor x = require_number(n.input(0));
  const auto parameter = [&](Tensor p) {
    return broadcast_parameter(p, x, n.get_int("axis", 1), n.get_int("block_size", 0));
  };
  const Tensor scale = parameter(require_number(n.input(1), "the scale"));
  const Tensor zero_point = parameter(n.optional_input(2));
  const bool scale_sets_precision = scale.dtype() == DType::kF16 || scale.dtype() == DType::kBF16;
  const DType precision =
      n.get_dtype("precision", scale_sets_precision ? scale.dtype() : DType::kF32);
  const Tensor scaled = elementwise(x, scale, [&](Scalar value, Scalar step) {
    return cast(cast(cast(value, DType::kF32) / cast(step, DType::kF32), precision), DType::kF32);
  });
  const DType dtype = n.get_dtype("output_dtype", zero_point ? zero_point.dtype() : DType::kU8);
  if (zero_point && zero_point.dtype() != dtype) {
    fail("the attribute 'output_dtype' is {}, expected the zero point's type {}", get_name(dtype),
         get_name(zero_point.dtype()));
  }
  // Integers always saturate.
  n.ignore_attributes({"saturate"});
  return round_and_saturate(n, scaled, zero_point, dtype);
}

Tensor lower_dequantize_linear(const Node& n) {
  const Tensor x = n.input(0);
  const auto parameter = [&](Tensor p) {
    return broadcast_parameter(p, x, n.get_int("axis", 1), n.get_int("block_size", 0));
  };
  return dequantize(x, parameter(n.input(1)), parameter(n.optional_input(2)),
                    n.get_dtype("output_dtype", n.input(1).dtype()));
}

Values lower_dynamic_quantize_linear(const Node& n) {
  const Tensor x = cast(require_float(n.input(0)), DType::kF32);
  const auto compute_extremum = [&](ScalarOp op) {
    return make(op, {reduce(op, x, Axes::make_range(0, x.rank(), x.rank()))[Indices(x.rank())], 0});
  };
  const Scalar low = compute_extremum(ScalarOp::kMin);
  const Scalar high = compute_extremum(ScalarOp::kMax);
  const Tensor scale = full({}, select(equal(low, high), 1, (high - low) / 255));
  const Tensor zero_point = full({}, cast(round(clamp(-low / scale[{}], 0, 255)), DType::kU8));
  return {round_and_saturate(n, divide(x, scale), zero_point, DType::kU8), scale, zero_point};
}

// A 1-D lhs scale or zero point has one entry, or one for each row.
Tensor align_per_row(Tensor parameter) {
  if (!parameter || parameter.rank() != 1) return parameter;
  return is_single(parameter) ? reshape(parameter, {}) : unsqueeze(parameter, 1);
}

Tensor align_per_column(Tensor parameter) {
  return parameter && is_single(parameter) ? reshape(parameter, {}) : parameter;
}

Tensor multiply_integer_matrices(Tensor a, Tensor a_zero_point, Tensor b, Tensor b_zero_point) {
  return matmul(subtract_zero_point(require_integer(a), align_per_row(a_zero_point)),
                subtract_zero_point(require_integer(b), align_per_column(b_zero_point)));
}

// The scale of the int32 accumulators of a matmul.
Tensor compute_accumulator_scale(Tensor a_scale, Tensor b_scale) {
  return multiply(cast(align_per_row(a_scale), DType::kF32),
                  cast(align_per_column(b_scale), DType::kF32));
}

Tensor convolve_integers(const Node& n, Tensor x, Tensor x_zero_point, Tensor w,
                         Tensor w_zero_point) {
  return convolve(n, subtract_zero_point(require_integer(x), x_zero_point),
                  subtract_zero_point(require_integer(w), broadcast_parameter(w_zero_point, w, 0)));
}

// Requantizes `accumulators` of `scale` to the scale and zero point at inputs `output` and `output
// + 1`.
Tensor requantize(const Node& n, Tensor accumulators, Tensor scale, std::size_t output) {
  const Tensor scaled = dequantize(accumulators, divide(scale, get_scale(n, output)), {});
  return round_and_saturate(n, scaled, get_optional_scalar(n, output + 1),
                            n.input(output + 1).dtype());
}

Tensor lower_matmul_integer(const Node& n) {
  return multiply_integer_matrices(n.input(0), n.optional_input(2), n.input(1),
                                   n.optional_input(3));
}

Tensor lower_conv_integer(const Node& n) {
  return convolve_integers(n, n.input(0), get_optional_scalar(n, 2), n.input(1),
                           n.optional_input(3));
}

Tensor lower_qlinear_matmul(const Node& n) {
  const Tensor accumulators =
      is_float(n.input(0).dtype())
          ? matmul(subtract_zero_point(n.input(0), align_per_row(n.input(2))),
                   subtract_zero_point(n.input(3), align_per_column(n.input(5))))
          : multiply_integer_matrices(n.input(0), n.input(2), n.input(3), n.input(5));
  return requantize(n, accumulators, compute_accumulator_scale(n.input(1), n.input(4)), 6);
}

Tensor lower_qlinear_conv(const Node& n) {
  Tensor accumulators =
      convolve_integers(n, n.input(0), get_optional_scalar(n, 2), n.input(3), n.input(5));
  if (n.has_input(8))
    accumulators = add(accumulators, broadcast_parameter(n.input(8), accumulators, 1));
  const Tensor scales = multiply(get_scale(n, 1), cast(n.input(4), DType::kF32));
  return requantize(n, accumulators, broadcast_parameter(scales, accumulators, 1), 6);
}

Tensor lower_qgemm(const Node& n) {
  const auto get_operand = [&](std::size_t input, std::string_view transpose_attribute) {
    return n.get_flag(transpose_attribute) ? transpose(n.input(input, 2), {{1, 0}})
                                           : n.input(input, 2);
  };
  Tensor accumulators = multiply_integer_matrices(get_operand(0, "transA"), n.input(2),
                                                  get_operand(3, "transB"), n.input(5));
  if (n.has_input(6)) accumulators = add(accumulators, n.input(6));
  const Tensor scale = elementwise(compute_accumulator_scale(n.input(1), n.input(4)),
                                   [&](Scalar s) { return s * n.get_float("alpha", 1); });
  return n.has_input(7) ? requantize(n, accumulators, scale, 7)
                        : dequantize(accumulators, scale, {});
}

Tensor add_bias(const Node& n, Tensor y, std::size_t input) {
  return n.has_input(input) ? add(y, n.input(input)) : y;
}

Tensor lower_matmul_integer_to_float(const Node& n) {
  const Tensor accumulators =
      multiply_integer_matrices(n.input(0), n.optional_input(4), n.input(1), n.optional_input(5));
  return add_bias(n,
                  dequantize(accumulators, compute_accumulator_scale(n.input(2), n.input(3)), {},
                             n.input(2).dtype()),
                  6);
}

Tensor lower_dynamic_quantize_matmul(const Node& n) {
  const Values a = lower_dynamic_quantize_linear(n);
  const Tensor accumulators =
      multiply_integer_matrices(a[0], a[2], n.input(1), n.optional_input(3));
  return add_bias(n, dequantize(accumulators, compute_accumulator_scale(a[1], n.input(2)), {}), 4);
}

// These layers lower to their float forms on dequantized operands. The fuse-dequantize pass then
// restores the integer matmuls.
Values lower_dynamic_quantize_lstm(const Node& n) {
  Node float_node = n;
  for (const std::size_t input : {1, 2}) {
    // Each parameter has one entry for each direction, or for each direction and column.
    const auto parameter = [&](Tensor p) {
      return unsqueeze(p.rank() == 1 ? unsqueeze(p, 1) : p, 1);
    };
    const Tensor weights = dequantize(n.input(input, 3), parameter(n.input(6 + 2 * input)),
                                      parameter(n.input(7 + 2 * input)));
    float_node.inputs[input] = transpose(weights, {{0, 2, 1}});
  }
  return lower_lstm_with_transform(float_node, [](Tensor x) {
    const Values quantized = lower_dynamic_quantize_linear({.inputs = {x}});
    return dequantize(quantized[0], quantized[1], quantized[2]);
  });
}

Values lower_qattention(const Node& n) {
  const Tensor weights = n.input(1, 2);
  const auto by_column = [&](Tensor parameter) {
    return broadcast_parameter(parameter, weights, 1);
  };
  Node float_node = n;
  float_node.op = "Attention";
  float_node.inputs = {dequantize(n.input(0), get_scale(n, 3), get_optional_scalar(n, 6)),
                       dequantize(weights, by_column(n.input(4)), by_column(n.optional_input(7))),
                       n.input(2), n.optional_input(5), n.optional_input(8)};
  return apply_delegate(float_node);
}

// Inputs 2 to 6 are three embedding tables, gamma and beta. Their scales start at input 8 and their
// zero points at input 13.
Values lower_qembed_layer_norm(const Node& n) {
  Node float_node = n;
  float_node.op = "EmbedLayerNormalization";
  float_node.inputs.resize(8);
  for (std::size_t input = 2; input < 7; ++input) {
    if (!n.has_input(input)) continue;
    float_node.inputs[input] =
        dequantize(n.input(input), get_scale(n, input + 6), get_optional_scalar(n, input + 11));
  }
  return apply_delegate(float_node);
}

// Dequantizes `input` with the scale and zero point in the next two inputs.
Tensor dequantize_input(const Node& n, std::size_t input) {
  return dequantize(n.input(input), get_scale(n, input + 1), get_optional_scalar(n, input + 2));
}

// Lowers QLinearX as dequantize, X, quantize. `operands` are the inputs for `dequantize_input`.
Tensor lower_via_float(const Node& n, const std::vector<std::size_t>& operands,
                       std::size_t output) {
  Node float_node = n;
  float_node.domain.clear();
  float_node.op = n.op.substr(std::string_view("QLinear").size());
  float_node.version = kMaxOpset;
  if (float_node.op == "Softmax") {
    float_node.version = n.get_int("opset", kMaxOpset);
    // Unlike Softmax's, the default axis does not depend on the opset.
    float_node.attributes.try_emplace("axis", std::int64_t{-1});
  }
  float_node.inputs.clear();
  for (const std::size_t input : operands) float_node.inputs.push_back(dequantize_input(n, input));
  const bool is_channels_last = n.op.ends_with("Pool") && n.get_flag("channels_last");
  if (is_channels_last) {
    const Tensor x = float_node.input_of_rank_at_least(0, 2);
    float_node.inputs[0] = move_axis(x, x.rank() - 1, 1);
  }
  Tensor y = apply_delegate(float_node)[0];
  if (is_channels_last) y = move_axis(y, 1, y.rank() - 1);
  return round_and_saturate(n, divide(y, get_scale(n, output)), get_optional_scalar(n, output + 1),
                            n.input(operands[0]).dtype());
}

Tensor lower_qlinear_unary(const Node& n) { return lower_via_float(n, {0}, 3); }
Tensor lower_qlinear_binary(const Node& n) { return lower_via_float(n, {0, 3}, 6); }
Tensor lower_qlinear_concat(const Node& n) {
  std::vector<std::size_t> operands{2};
  while (operands.back() + 3 < n.inputs.size()) operands.push_back(operands.back() + 3);
  return lower_via_float(n, operands, 0);
}

Tensor lower_qlinear_where(const Node& n) {
  const Tensor selected =
      apply_as(n, "Where", {n.input(0), dequantize_input(n, 1), dequantize_input(n, 4)});
  return round_and_saturate(n, divide(selected, get_scale(n, 7)), get_optional_scalar(n, 8),
                            n.input(1).dtype());
}

int get_bit_width(const Node& n) {
  const std::int64_t bits = n.get_int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail("the attribute 'bits' is {}, expected 2, 4 or 8", bits);
  return static_cast<int>(bits);
}

// Unpacks quantized values of `shape` from `bytes`, where each row starts at a byte boundary.
Tensor unpack_rows(Tensor bytes, int bits, const Shape& shape) {
  if (bytes.dtype() != DType::kU8)
    fail("the element type of the packed values is {}, expected uint8", get_name(bytes.dtype()));
  const Shape packed = replace_at(shape, shape.size() - 1, ceil_div(shape.back() * bits, 8));
  return unpack_bits(reshape(bytes, packed), bits, shape.back());
}

Tensor make_midpoint(int bits) { return full({}, integer(1 << (bits - 1), DType::kU8)); }

Tensor lower_matmul_n_bits(const Node& n) {
  const Tensor a = require_float(n.input(0));
  const int bits = get_bit_width(n);
  const Sym k_extent = n.get_positive("K");
  const Sym columns = n.get_positive("N");
  const std::int64_t block = n.get_positive("block_size");
  const Shape blocks{columns, ceil_div(k_extent, block)};
  if (const std::int64_t layout = n.get_int("weight_prepacked", 0); layout != 0) {
    fail("the attribute 'weight_prepacked' is {}, a GPU layout, expected 0", layout);
  }
  const Tensor quantized =
      slice_axis(unpack_rows(n.input(1), bits, {columns, blocks[1] * block}), 1, 0, k_extent);
  const auto parameter = [&](Tensor p) {
    if (!n.has_input(4)) return broadcast_parameter(p, quantized, 1, block);
    require_shape(require_integer(n.input(4), "g_idx"), {k_extent}, "g_idx");
    return map(quantized.shape(), [&](Index i) {
      return p[{i[0], make_checked_index(n.input(4)[{i[1]}], blocks[1])}];
    });
  };
  Tensor zero_point = make_midpoint(bits);
  if (n.has_input(3)) {
    const Tensor zero_point_input = n.input(3);
    zero_point =
        parameter(is_float(zero_point_input.dtype()) ? reshape(zero_point_input, blocks)
                                                     : unpack_rows(zero_point_input, bits, blocks));
  }
  const Tensor weights =
      dequantize(quantized, parameter(reshape(n.input(2), blocks)), zero_point, a.dtype());
  return add_bias(n, matmul(a, transpose(weights, {{1, 0}})), 5);
}

// As Gather, but an index that is out of range selects zeros.
Tensor gather_or_zero(Tensor x, std::size_t axis, Tensor indices) {
  const Sym extent = x.shape()[axis];
  require(less(0, extent), "the gathered axis has size 0, expected at least 1");
  indices = cast(require_integer(indices, "the indices"), DType::kI64);
  const std::size_t end = axis + indices.rank();
  const Shape shape =
      join({slice(x.shape(), 0, axis), indices.shape(), slice(x.shape(), axis + 1, x.rank())});
  return map(shape, [&](Index i) {
    const Scalar signed_index = indices[slice(i, axis, end)];
    const Scalar index =
        select(less(signed_index, 0), signed_index + integer(extent), signed_index);
    const Indices source =
        join({slice(i, 0, axis), {make_clamped_index(index, extent)}, slice(i, end, i.size())});
    return select(less_equal(0, index) & less(index, integer(extent)), x[source], 0);
  });
}

Tensor lower_gather_block_quantized(const Node& n) {
  Tensor quantized = n.input_of_rank_at_least(0, 1);
  const Tensor scale = n.input(2, quantized.rank());
  Tensor zero_point = n.optional_input(3);
  // Types other than uint8 imply their bit width.
  n.ignore_attributes({"bits"});
  if (quantized.dtype() == DType::kU8) {
    const int bits = get_bit_width(n);
    quantized = unpack_bits(quantized, bits, quantized.shape().back() * (8 / bits));
    zero_point = zero_point ? unpack_rows(zero_point, bits, scale.shape()) : make_midpoint(bits);
  }
  const std::size_t block_axis = n.get_axis("quantize_axis", quantized.rank(), 1);
  // A block size of 0 makes the whole axis one block.
  const std::int64_t block_size = n.get_int("block_size", 128);
  const auto parameter = [&](Tensor p) {
    if (!p || p.rank() == 0) return p;
    if (block_size == 0) return broadcast_to(p, replace_at(quantized.shape(), block_axis, 1));
    // The scales of a float type may be shared along the other axes.
    if (is_float(quantized.dtype()))
      p = broadcast_to(p, replace_at(quantized.shape(), block_axis, scale.shape()[block_axis]));
    return broadcast_parameter(p, quantized, block_axis, block_size);
  };
  const Tensor table =
      dequantize(quantized, parameter(scale), parameter(zero_point), scale.dtype());
  return gather_or_zero(table, n.get_axis("gather_axis", table.rank(), 0), n.input(1));
}

}  // namespace

OperatorList get_quantization_operators() {
  return {
      {"ConvInteger", 10, lower_conv_integer},
      {"DequantizeLinear", 10, lower_dequantize_linear},
      {"DynamicQuantizeLinear", 11, lower_dynamic_quantize_linear},
      {"MatMulInteger", 10, lower_matmul_integer},
      {"QLinearConv", 10, lower_qlinear_conv},
      {"QLinearMatMul", 10, lower_qlinear_matmul},
      {"QuantizeLinear", 10, lower_quantize_linear},
      {"DequantizeLinear", 1, lower_dequantize_linear, kMicrosoft},
      {"DynamicQuantizeLSTM", 1, lower_dynamic_quantize_lstm, kMicrosoft},
      {"DynamicQuantizeMatMul", 1, lower_dynamic_quantize_matmul, kMicrosoft},
      {"GatherBlockQuantized", 1, lower_gather_block_quantized, kMicrosoft},
      {"MatMulIntegerToFloat", 1, lower_matmul_integer_to_float, kMicrosoft},
      {"MatMulNBits", 1, lower_matmul_n_bits, kMicrosoft},
      {"QAttention", 1, lower_qattention, kMicrosoft},
      {"QEmbedLayerNormalization", 1, lower_qembed_layer_norm, kMicrosoft},
      {"QGemm", 1, lower_qgemm, kMicrosoft},
      {"QLinearAdd", 1, lower_qlinear_binary, kMicrosoft},
      {"QLinearAveragePool", 1, lower_qlinear_unary, kMicrosoft},
      {"QLinearConcat", 1, lower_qlinear_concat, kMicrosoft},
      {"QLinearGlobalAveragePool", 1, lower_qlinear_unary, kMicrosoft},
      {"QLinearLeakyRelu", 1, lower_qlinear_unary, kMicrosoft},
      {"QLinearMul", 1, lower_qlinear_binary, kMicrosoft},
      {"QLinearSigmoid", 1, lower_qlinear_unary, kMicrosoft},
      {"QLinearSoftmax", 1, lower_qlinear_unary, kMicrosoft},
      {"QLinearWhere", 1, lower_qlinear_where, kMicrosoft},
      {"QuantizeLinear", 1, lower_quantize_linear, kMicrosoft},
  };
}

}  // namespace lithe::ops
