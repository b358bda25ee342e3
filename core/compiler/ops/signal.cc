// Window functions, the short-time Fourier transform and the mel filter bank.
#include <numbers>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// a0 - a1 cos(t) + a2 cos(2 t), with t in [0, 2 pi].
Tensor make_cosine_window(const Node& n, double a0, double a1, double a2) {
  const Sym size = require_extent(n.integer_input(0));
  const Scalar period = integer(n.get_flag("periodic", true) ? size : size - 1, DType::kF64);
  return map({size}, [&](Index i) {
    const Scalar c = cosine(integer(i[0], DType::kF64) * (2 * std::numbers::pi) / period);
    return cast(a0 - a1 * c + a2 * (2 * c * c - 1), n.get_dtype("output_datatype", DType::kF32));
  });
}

Tensor lower_hann_window(const Node& n) { return make_cosine_window(n, 0.5, 0.5, 0); }
Tensor lower_hamming_window(const Node& n) {
  return make_cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
}
Tensor lower_blackman_window(const Node& n) { return make_cosine_window(n, 0.42, 0.5, 0.08); }

Tensor lower_stft(const Node& n) {
  // PyTorch omits the last axis, which has the real and imaginary parts.
  const Tensor x = require_float(n.input(0).rank() == 2 ? unsqueeze(n.input(0), 2) : n.input(0, 3));
  const Sym step = n.integer_input(1);
  require(less(0, step), "the frame step is {}, expected at least 1", {step});
  const Sym length = n.has_input(3)   ? require_extent(n.integer_input(3))
                     : n.has_input(2) ? n.input(2, 1).shape()[0]
                                      : x.shape()[1];
  require(less_equal(length, x.shape()[1]),
          "the frame length is {}, expected at most the signal length {}", {length, x.shape()[1]});
  const Sym count = require_extent((x.shape()[1] - length) / step + 1);
  Tensor frames = map({x.shape()[0], count, length, x.shape()[2]},
                      [&](Index i) { return x[{i[0], i[1] * step + i[2], i[3]}]; });
  if (n.has_input(2)) {
    require_shape(n.input(2), {length}, "the window");
    frames = multiply(frames, align_to_axis(n.input(2), 2, 4));
  }
  return apply_as(n, "DFT", {frames},
                  {{"axis", std::int64_t{2}}, {"onesided", n.get_int("onesided", 1)}});
}

Tensor lower_mel_weight_matrix(const Node& n) {
  const Sym bands = require_extent(n.integer_input(0));
  const Sym length = require_extent(n.integer_input(1));
  const auto get_double = [&](std::size_t input) {
    return cast(n.scalar_input(input), DType::kF64);
  };
  // The mel scale's constant factor cancels between the forward and inverse conversions.
  const Scalar low = log_one_plus(get_double(3) / 700);
  const Scalar step = (log_one_plus(get_double(4) / 700) - low) / integer(bands + 2, DType::kF64);
  const Tensor edges = map({bands + 2}, [&](Index i) {
    const Scalar hertz = 700 * exp_minus_one(mul_add(integer(i[0], DType::kF64), step, low));
    return floor(integer(length + 1, DType::kF64) * hertz / get_double(2));
  });
  return map({length / 2 + 1, bands}, [&](Index i) {
    const Scalar bin = integer(i[0], DType::kF64);
    const Scalar center = edges[{i[1] + 1}];
    const Scalar band_edge = select(less(bin, center), edges[{i[1]}], edges[{i[1] + 2}]);
    const Scalar weight =
        select(equal(bin, center), 1, max(1 - (bin - center) / (band_edge - center), 0));
    const Scalar is_flat = equal(band_edge, center) & ~equal(bin, center);
    return cast(select(is_flat, 0, weight), n.get_dtype("output_datatype", DType::kF32));
  });
}

}  // namespace

OperatorList get_signal_operators() {
  return {
      {"BlackmanWindow", 17, lower_blackman_window},
      {"HammingWindow", 17, lower_hamming_window},
      {"HannWindow", 17, lower_hann_window},
      {"MelWeightMatrix", 17, lower_mel_weight_matrix},
      {"STFT", 17, lower_stft},
  };
}

}  // namespace lithe::ops
