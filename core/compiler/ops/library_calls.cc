// Non-fusible operators, which call the library in plugins/standard. Each converts its operands to
// the canonical form of the library operator, so that generated kernels do all layout and type
// conversion.
#include "core/compiler/ops/extern.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

using enum DType;

Tensor call_single_output(const Node& n, std::string_view op, const Values& inputs,
                          Attributes attributes = {}) {
  return call_standard_operator(n, op, inputs, std::move(attributes)).front();
}

Attribute to_type_code(DType dtype) { return static_cast<std::int64_t>(dtype); }
Tensor make_scalar(Sym value) { return integers({value}, {}); }
Tensor flatten_to_vector(Tensor x) { return reshape(x, {count_elements(x.shape())}); }

// The same values in a type of at least 32 bits.
Tensor widen_to_32_bits(Tensor x) {
  return get_info(x.dtype()).bits >= 32 ? x : cast(x, is_float(x.dtype()) ? kF32 : kI32);
}

Tensor require_string(Tensor x) {
  if (x.dtype() != kString)
    fail("the element type of an input is {}, expected string", get_name(x.dtype()));
  return x;
}

// The slices of `x` at `indices` along `axis`.
Tensor gather_along_axis(Tensor x, std::size_t axis, Tensor indices) {
  return map(replace_at(x.shape(), axis, indices.shape()[0]), [&](Index i) {
    return x[replace_at(i, axis, make_checked_index(indices[{i[axis]}], x.shape()[axis]))];
  });
}

// The attribute `dtype`, an extension for the text language, is the type of the indices.
Values lower_top_k(const Node& n) {
  const Tensor x = require_number(n.input(0));
  const std::size_t axis = n.get_axis("axis", x.rank(), -1);
  const Sym k = n.has("k") ? Sym(n.get<std::int64_t>("k")) : n.integer_input(1);
  const DType index_type = n.get_dtype("dtype", kI64);
  if (!is_integer(index_type))
    fail("the index type is {}, expected an integer type", get_name(index_type));
  require(less_equal(x.shape()[axis] - 1, std::min(get_range(index_type).high, kMaxExtent)),
          fmt::format("the indices of {{}} elements do not fit in {}", get_name(index_type)),
          {x.shape()[axis]});
  const Values top = call_standard_operator(
      n, "TopK", {widen_to_32_bits(x), make_scalar(k)},
      {{"axis", static_cast<std::int64_t>(axis)}, {"largest", n.get_int("largest", 1)}});
  return {cast(top[0], x.dtype()), cast(top[1], index_type)};
}

Values lower_unique(const Node& n) {
  const Tensor x = n.has("axis") ? n.input(0) : flatten_to_vector(n.input(0));
  const std::size_t axis = n.has("axis") ? n.get_axis("axis", x.rank()) : 0;
  const Shape other_extents =
      join({slice(x.shape(), 0, axis), slice(x.shape(), axis + 1, x.rank())});
  const Tensor slices = map(join({{x.shape()[axis]}, other_extents}), [&](Index i) {
    return x[join({slice(i, 1, axis + 1), {i[0]}, slice(i, axis + 1, i.size())})];
  });
  const Tensor rows =
      reshape(widen_to_32_bits(slices), {x.shape()[axis], count_elements(other_extents)});
  const Values found =
      call_standard_operator(n, "Unique", {rows}, {{"sorted", n.get_int("sorted", 1)}});
  return {gather_along_axis(x, axis, found[0]), found[0], found[1], found[2]};
}

Values lower_non_max_suppression(const Node& n) {
  return call_standard_operator(n, n.op, n.get_inputs(5), n.get_attributes({"center_point_box"}));
}

Value lower_non_zero(const Node& n) {
  const Tensor x = n.input(0);
  if (x.dtype() != kString) return call_single_output(n, "NonZero", {cast(x, kBool)});
  const Tensor is_empty =
      call_single_output(n, "StringEqual", {x, full(x.shape(), integer(0, kString))});
  return call_single_output(n, "NonZero",
                            {elementwise(is_empty, [](Scalar empty) { return ~empty; })});
}

Value lower_compress(const Node& n) {
  const Tensor x = n.has("axis") ? n.input(0) : flatten_to_vector(n.input(0));
  const Tensor indices =
      flatten_to_vector(call_single_output(n, "NonZero", {cast(n.input(1, 1), kBool)}));
  return gather_along_axis(x, n.has("axis") ? n.get_axis("axis", x.rank()) : 0, indices);
}

Value lower_dft(const Node& n) {
  const Tensor x = require_float(n.input_of_rank_at_least(0, 2));
  const auto rank = static_cast<std::int64_t>(x.rank());
  const Sym requested_axis =
      n.has_input(2) ? n.integer_input(2) : n.get_int("axis", n.version < 20 ? 1 : -2);
  const Sym axis = select(less(requested_axis, 0), requested_axis + rank, requested_axis);
  require(in_bounds(axis, rank - 1), "the axis is {}, expected a signal axis (any but the last)",
          {requested_axis});
  const Shape signal = slice(x.shape(), 0, rank - 1);
  const Shape flattened = flatten_around_axis(signal, axis);
  const bool returns_real = n.get_flag("onesided") && n.get_flag("inverse");
  const Sym length = n.has_input(1) ? n.integer_input(1)
                     : returns_real ? 2 * (flattened[1] - 1)
                                    : flattened[1];
  const Tensor y = call_single_output(
      n, "DFT", {reshape(upcast(x), join({flattened, {x.shape().back()}})), make_scalar(length)},
      {{"inverse", n.get_int("inverse", 0)}, {"onesided", n.get_int("onesided", 0)}});
  const Shape spectrum =
      Axes({axis}, signal.size()).distribute(std::span(&y.shape()[1], 1), signal);
  return cast(reshape(y, join({spectrum, {y.shape().back()}})), x.dtype());
}

Value lower_det(const Node& n) {
  const Tensor x = require_float(n.input_of_rank_at_least(0, 2));
  return cast(call_single_output(n, "Det", {cast(x, kF64)}), x.dtype());
}

// Samples the standard distribution `op`, in at least the precision of `dtype`.
Tensor draw_samples(const Node& n, std::string_view op, const Shape& shape, DType dtype) {
  Attributes attributes{{"dtype", to_type_code(dtype == kF64 ? kF64 : kF32)}};
  if (n.has("seed")) attributes["seed"] = n.get<float>("seed");
  return reshape(call_single_output(n, op, {make_scalar(count_elements(shape))}, attributes),
                 shape);
}

// RandomUniform, RandomNormal, RandomUniformLike and RandomNormalLike.
Value lower_random(const Node& n) {
  const bool is_like = n.op.ends_with("Like");
  const bool is_uniform = n.op.starts_with("RandomUniform");
  Shape shape = is_like ? n.input(0).shape() : to_shape(n.get<Ints>("shape"));
  for (Sym& extent : shape) extent = require_extent(extent);
  const DType dtype = n.get_dtype("dtype", is_like ? n.input(0).dtype() : kF32);
  if (!is_float(dtype)) fail("the result type is {}, expected a float type", get_name(dtype));
  const double offset = n.get_float(is_uniform ? "low" : "mean", 0);
  const double scale = is_uniform ? n.get_float("high", 1) - offset : n.get_float("scale", 1);
  return elementwise(draw_samples(n, is_uniform ? "RandomUniform" : "RandomNormal", shape, dtype),
                     [&](Scalar standard) { return cast(standard * scale + offset, dtype); });
}

Value lower_bernoulli(const Node& n) {
  const Tensor p = require_float(n.input(0));
  const DType dtype = n.get_dtype("dtype", p.dtype());
  return elementwise(
      draw_samples(n, "RandomUniform", p.shape(), p.dtype()), upcast(p),
      [&](Scalar uniform, Scalar probability) { return cast(less(uniform, probability), dtype); });
}

Value lower_multinomial(const Node& n) {
  const Tensor logits = cast(require_float(n.input(0, 2)), kF64);
  const Attributes attributes = n.get_attributes({"sample_size", "seed"});
  return cast(call_single_output(n, "Multinomial", {logits}, attributes),
              n.get_dtype("dtype", kI32));
}

Value lower_binary_string_operator(const Node& n) {
  const Shape shape = broadcast_shapes(n.input(0).shape(), n.input(1).shape());
  return call_single_output(n, n.op,
                            {broadcast_to(n.input(0), shape), broadcast_to(n.input(1), shape)});
}

Values lower_regex_full_match(const Node& n) {
  return call_standard_operator(n, n.op, {n.input(0)}, n.get_attributes({"pattern"}));
}

Values lower_string_split(const Node& n) {
  return call_standard_operator(n, n.op, {n.input(0)}, n.get_attributes({"delimiter", "maxsplit"}));
}

Value lower_string_cast(const Node& n) {
  const Tensor x = n.input(0);
  const DType to = n.get_dtype("to");
  if (x.dtype() == to) return x;
  const DType numeric_dtype = to == kString ? x.dtype() : to;
  const bool is_exact = numeric_dtype == kF32 || numeric_dtype == kF64 || numeric_dtype == kU64;
  const DType library_dtype = is_exact ? numeric_dtype : is_float(numeric_dtype) ? kF32 : kI64;
  if (to == kString) return call_single_output(n, "ToString", {cast(x, library_dtype)});
  return cast(call_single_output(n, "FromString", {require_string(x)},
                                 {{"to", to_type_code(to == kBool ? kF64 : library_dtype)}}),
              to);
}

Value lower_string_normalizer(const Node& n) {
  const Tensor x = n.input(0);
  if (x.rank() == 2) require_equal(x.shape()[0], 1, "the input has {} rows, expected {}");
  const Tensor y = call_single_output(
      n, n.op, {x.rank() == 2 ? flatten_to_vector(x) : x},
      n.get_attributes({"case_change_action", "is_case_sensitive", "locale", "stopwords"}));
  return x.rank() == 2 ? unsqueeze(y, 0) : y;
}

Value lower_tf_idf_vectorizer(const Node& n) {
  const Tensor x =
      n.input(0).dtype() == kString ? n.input(0) : cast(require_integer(n.input(0)), kI64);
  const Attributes attributes =
      n.get_attributes({"max_gram_length", "max_skip_count", "min_gram_length", "mode",
                        "ngram_counts", "ngram_indexes", "pool_int64s", "pool_strings", "weights"});
  const Tensor y = call_single_output(n, n.op, {x.rank() == 1 ? unsqueeze(x, 0) : x}, attributes);
  return x.rank() == 1 ? flatten_to_vector(y) : y;
}

}  // namespace

OperatorList get_library_call_operators() {
  return {
      {"Bernoulli", 15, lower_bernoulli},
      {"Compress", 9, lower_compress},
      {"DFT", 17, lower_dft},
      {"Det", 11, lower_det},
      {"Multinomial", 7, lower_multinomial},
      {"NonMaxSuppression", 10, lower_non_max_suppression},
      {"NonZero", 9, lower_non_zero},
      {"RandomNormal", 1, lower_random},
      {"RandomNormalLike", 1, lower_random},
      {"RandomUniform", 1, lower_random},
      {"RandomUniformLike", 1, lower_random},
      {"RegexFullMatch", 20, lower_regex_full_match},
      {"StringCast", 1, lower_string_cast},
      {"StringConcat", 20, lower_binary_string_operator},
      {"StringEqual", 1, lower_binary_string_operator},
      {"StringNormalizer", 10, lower_string_normalizer},
      {"StringSplit", 20, lower_string_split},
      {"TfIdfVectorizer", 9, lower_tf_idf_vectorizer},
      {"TopK", 1, lower_top_k},
      {"Unique", 11, lower_unique},
  };
}

}  // namespace lithe::ops
