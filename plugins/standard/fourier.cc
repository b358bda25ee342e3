// DFT, in O(n log n) at every length and in double precision.
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

using Complex = std::complex<double>;

// A larger factor would cost more than Bluestein's two transforms of a power of two.
constexpr std::int64_t kMaxRadix = 23;

// Omits std::complex's handling of infinities, which costs a library call.
Complex multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// exp(-2 pi i k / n), exact at multiples of pi / 2.
Complex compute_root_of_unity(std::int64_t k, std::int64_t n) {
  Complex root = std::polar(
      1.0, -std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n));
  for (std::int64_t quarter = 4 * k / n; quarter > 0; --quarter) root = {root.imag(), -root.real()};
  return root;
}

// Returns the radix of the next stage, or a value above kMaxRadix if `n` has no small factor.
std::int64_t select_radix(std::int64_t n) {
  if (n % 4 == 0) return 4;
  std::int64_t radix = 2;
  while (radix <= kMaxRadix && n % radix != 0) ++radix;
  return radix;
}

bool has_small_factors(std::int64_t n) {
  while (n > 1 && select_radix(n) <= kMaxRadix) n /= select_radix(n);
  return n == 1;
}

// The butterflies [p_begin, p_end) x [q_begin, q_end) of a stage.
struct Tile {
  std::int64_t p_begin, p_end, q_begin, q_end;
};

// A butterfly of kMaxRadix takes about 1 us, so a tile takes at most 2 ms.
constexpr std::int64_t kMaxTileButterflies = 2048;

template <class Visitor>
void for_each_tile(std::int64_t length, std::int64_t stride, Visitor visit) {
  const std::int64_t p_step = std::max<std::int64_t>(1, kMaxTileButterflies / stride);
  for (std::int64_t p = 0; p < length; p += p_step) {
    for (std::int64_t q = 0; q < stride; q += kMaxTileButterflies) {
      visit(Tile{p, std::min(p + p_step, length), q, std::min(q + kMaxTileButterflies, stride)});
    }
  }
}

// One stage of the Stockham autosort FFT, which needs no bit reversal. Each of `stride` interleaved
// transforms is split into `radix` transforms of `length` points. kRadix = 0 selects
// `dynamic_radix`.
template <std::int64_t kRadix>
void run_stage(const Complex* input, Complex* output, std::span<const Complex> roots,
               std::int64_t dynamic_radix, std::int64_t length, std::int64_t stride,
               const Tile& tile) {
  const std::int64_t radix = kRadix != 0 ? kRadix : dynamic_radix;
  const std::int64_t gap = length * stride;
  for (std::int64_t p = tile.p_begin; p < tile.p_end; ++p) {
    for (std::int64_t q = tile.q_begin; q < tile.q_end; ++q) {
      const Complex* in = input + p * stride + q;
      const auto store = [&](std::int64_t k, Complex value) {
        output[(radix * p + k) * stride + q] =
            k == 0 ? value : multiply(value, roots[p * k * stride]);
      };
      if constexpr (kRadix == 4) {
        const Complex odd = in[gap] - in[3 * gap];
        const Complex rotated(odd.imag(), -odd.real());
        store(0, (in[0] + in[2 * gap]) + (in[gap] + in[3 * gap]));
        store(1, (in[0] - in[2 * gap]) + rotated);
        store(2, (in[0] + in[2 * gap]) - (in[gap] + in[3 * gap]));
        store(3, (in[0] - in[2 * gap]) - rotated);
      } else {
        for (std::int64_t k = 0; k < radix; ++k) {
          Complex sum = in[0];
          for (std::int64_t j = 1; j < radix; ++j)
            sum += multiply(in[j * gap], roots[j * k % radix * gap]);
          store(k, sum);
        }
      }
    }
  }
}

// The forward transform of one length, with its tables in a call's scratch memory.
class Transform {
 public:
  Transform(Call call, std::int64_t n)
      : roots_(call.scratch<Complex>(
            has_small_factors(n) ? n : std::bit_ceil<std::uint64_t>(2 * n - 1))) {
    Poller poller(call);
    poller.for_each_index(size(),
                          [&](std::int64_t k) { roots_[k] = compute_root_of_unity(k, size()); });
    if (size() == n) return;
    // Bluestein: jk = (j^2 + k^2 - (k - j)^2) / 2 makes the transform a convolution with a chirp.
    chirp_ = call.scratch<Complex>(n);
    const std::span<Complex> buffer = call.scratch<Complex>(2 * size());
    poller.fill(buffer.data(), size(), Complex());
    for (std::int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      chirp_[k] = compute_root_of_unity(square, 2 * n);
      buffer[k] = buffer[(size() - k) % size()] =
          std::conj(chirp_[k]) / static_cast<double>(size());
      poller.add_work(1);
    }
    filter_ = run_stages(buffer.data(), buffer.data() + size(), poller);
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(roots_); }

  // `buffer` contains the input and has 2 * size() elements. The result points into it.
  const Complex* operator()(Complex* buffer, Poller& poller) const {
    if (chirp_.empty()) return run_stages(buffer, buffer + size(), poller);
    const std::int64_t n = std::ssize(chirp_);
    poller.for_each_index(n, [&](std::int64_t k) { buffer[k] = multiply(chirp_[k], buffer[k]); });
    poller.fill(buffer + n, size() - n, Complex());
    Complex* data = run_stages(buffer, buffer + size(), poller);
    poller.for_each_index(
        size(), [&](std::int64_t k) { data[k] = std::conj(multiply(data[k], filter_[k])); });
    data = run_stages(data, data == buffer ? buffer + size() : buffer, poller);
    poller.for_each_index(
        n, [&](std::int64_t k) { data[k] = multiply(std::conj(data[k]), chirp_[k]); });
    return data;
  }

 private:
  Complex* run_stages(Complex* data, Complex* temporary, Poller& poller) const {
    for (std::int64_t length = size(), stride = 1; length > 1; std::swap(data, temporary)) {
      const std::int64_t radix = select_radix(length);
      constexpr std::array kStages{run_stage<0>, run_stage<0>, run_stage<2>,
                                   run_stage<3>, run_stage<4>, run_stage<5>};
      length /= radix;
      const auto stage = kStages[radix < std::ssize(kStages) ? radix : 0];
      if (length * stride <= kMaxTileButterflies) {
        stage(data, temporary, roots_, radix, length, stride, {0, length, 0, stride});
        poller.add_work(size());
      } else {
        for_each_tile(length, stride, [&](const Tile& tile) {
          stage(data, temporary, roots_, radix, length, stride, tile);
          poller.add_work(kMaxTileButterflies * radix);
        });
      }
      stride *= radix;
    }
    return data;
  }

  std::span<Complex> roots_;
  std::span<Complex> chirp_;
  const Complex* filter_ = nullptr;
};

// Transforms axis 1 of a float32 or float64 [outer, signal, inner, 1 or 2]. The length is required.
class Dft {
 public:
  explicit Dft(const Node& node)
      : inverse_(node.flag("inverse")), onesided_(node.flag("onesided")) {}

  void shape(Shapes& shapes) const {
    Shape x = shapes.input(0, 4);
    dispatch<float, double>(x.dtype(), [](auto) {});
    const Dim length = shapes.element(1);
    shapes.require(length, LITHE_AT_LEAST, 1, "dft_length");
    shapes.require(x[3], LITHE_AT_LEAST, has_real_output() ? 2 : 1, "the last dimension");
    shapes.require(x[3], LITHE_AT_MOST, onesided_ && !inverse_ ? 1 : 2, "the last dimension");
    x.set(1, onesided_ && !inverse_ ? length / 2 + 1 : length).set(3, has_real_output() ? 1 : 2);
    shapes.output(x.dtype(), x);
  }

  void run(Call call, In<> x, In<std::int64_t> length, Out<> y) const {
    if (y.size() == 0) return;
    const Transform transform(call, length[0]);
    const std::int64_t signal_count = x.shape()[0] * x.shape()[2];
    const std::int64_t size = transform.size();
    const Work work{.flops = signal_count * size * std::ilogb(2 * size) * 32,
                    .scratch_bytes = 2 * size * std::int64_t{sizeof(Complex)}};
    call.parallel_for(signal_count, work, [&](std::int64_t begin, std::int64_t end, void* scratch) {
      Poller poller(call);
      dispatch<float, double>(x.dtype(), [&]<class T>(T) {
        for (std::int64_t signal_index = begin; signal_index < end; ++signal_index) {
          load_signal(x.as<T>(), signal_index,
                      {static_cast<Complex*>(scratch), static_cast<std::size_t>(length[0])},
                      poller);
          store_spectrum(transform(static_cast<Complex*>(scratch), poller), length[0], y.as<T>(),
                         signal_index, poller);
        }
      });
    });
  }

 private:
  [[nodiscard]] bool has_real_output() const { return onesided_ && inverse_; }

  template <class T>
  static T* get_signal(TensorRange<T> tensor, std::int64_t signal_index) {
    const std::span<const std::int64_t> shape = tensor.shape();
    if (shape[2] == 1) return tensor.data() + signal_index * shape[1] * shape[3];
    return tensor.data() +
           (signal_index / shape[2] * shape[1] * shape[2] + signal_index % shape[2]) * shape[3];
  }

  // The inverse transform is the conjugate of the forward one of the conjugate.
  template <class T>
  void load_signal(In<T> x, std::int64_t signal_index, std::span<Complex> signal,
                   Poller& poller) const {
    const std::int64_t n = std::ssize(signal);
    const std::int64_t count = std::min(x.shape()[1], has_real_output() ? n / 2 + 1 : n);
    const std::int64_t step = x.shape()[2] * x.shape()[3];
    const bool is_complex = x.shape()[3] == 2;
    const T* in = get_signal(x, signal_index);
    poller.for_each_index(count, [&](std::int64_t i) {
      const T* element = in + i * step;
      signal[i] = Complex(element[0], !is_complex ? 0 : inverse_ ? -element[1] : element[1]);
    });
    poller.fill(signal.data() + count, n - count, Complex());
    if (!has_real_output()) return;
    poller.for_each_index((n - 1) / 2,
                          [&](std::int64_t i) { signal[n - 1 - i] = std::conj(signal[i + 1]); });
  }

  template <class T>
  void store_spectrum(const Complex* spectrum, std::int64_t n, TensorRange<T> y,
                      std::int64_t signal_index, Poller& poller) const {
    const double scale = inverse_ ? 1 / static_cast<double>(n) : 1;
    const std::int64_t step = y.shape()[2] * y.shape()[3];
    T* out = get_signal(y, signal_index);
    const bool is_complex = !has_real_output();
    const double imaginary_scale = inverse_ ? -scale : scale;
    poller.for_each_index(y.shape()[1], [&](std::int64_t i) {
      out[i * step] = static_cast<T>(spectrum[i].real() * scale);
      if (is_complex) out[i * step + 1] = static_cast<T>(spectrum[i].imag() * imaginary_scale);
    });
  }

  bool inverse_;
  bool onesided_;
};

constexpr std::array kOperators{define<Dft>(kDomain, "DFT")};

}  // namespace

Definitions get_fourier_operators() { return kOperators; }

}  // namespace lithe::standard
