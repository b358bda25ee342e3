// Counter-based random numbers: each depends only on its stream and index, not on the thread count.
#include <unistd.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "plugins/standard/mix_bits.h"
#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

// SplitMix64, whose state is a counter.
class Stream {
 public:
  explicit Stream(std::uint64_t start) : start_(start) {}

  [[nodiscard]] std::uint64_t bits(std::uint64_t index) const {
    return mix_bits(start_ + (index + 1) * 0x9e3779b97f4a7c15);
  }

  // Uniform in [0, 1).
  template <class T>
  [[nodiscard]] T uniform(std::uint64_t index) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    const auto mantissa = static_cast<std::int64_t>(bits(index) >> (64 - kDigits));
    return static_cast<T>(mantissa) / static_cast<T>(std::int64_t{1} << kDigits);
  }

 private:
  std::uint64_t start_;
};

// With a seed, a node produces the same sequence of streams after every load. Without one, each
// call seeds from getentropy, so that forked processes differ.
class Generator {
 public:
  explicit Generator(const Node& node) {
    if (node.find("seed") != nullptr) seed_ = std::bit_cast<std::uint32_t>(node.get<float>("seed"));
  }

  [[nodiscard]] Stream create_stream() const {
    if (seed_) return Stream(Stream(*seed_).bits(calls_++));
    std::uint64_t start = 0;
    if (getentropy(&start, sizeof start) != 0) throw std::runtime_error("getentropy failed");
    return Stream(start);
  }

 private:
  std::optional<std::uint64_t> seed_;
  mutable std::atomic<std::uint64_t> calls_ = 0;
};

// Each distribution generates elements 2i and 2i + 1.
struct Uniform {
  template <class T>
  static std::array<T, 2> generate_pair(const Stream& stream, std::int64_t i) {
    return {stream.uniform<T>(2 * i), stream.uniform<T>(2 * i + 1)};
  }
};

// The Box-Muller transform.
struct Normal {
  template <class T>
  static std::array<T, 2> generate_pair(const Stream& stream, std::int64_t i) {
    const T radius = std::sqrt(-2 * std::log(static_cast<T>(1 - stream.uniform<double>(2 * i))));
    const T angle = 2 * std::numbers::pi_v<T> * stream.uniform<T>(2 * i + 1);
    return {radius * std::cos(angle), radius * std::sin(angle)};
  }
};

// Generates a float32 or float64 vector from the standard distribution. The input is its length.
template <class Distribution>
class Random {
 public:
  explicit Random(const Node& node)
      : generator_(node), dtype_(static_cast<std::int32_t>(node.get<std::int64_t>("dtype"))) {
    dispatch<float, double>(dtype_, [](auto) {});
  }

  void shape(Shapes& shapes) const { shapes.output(dtype_, {shapes.element(0)}); }

  void run(Call call, In<std::int64_t> /*count*/, Out<> y) const {
    const Stream stream = generator_.create_stream();
    const auto generate_pairs = [&](std::int64_t begin, std::int64_t end, void*) {
      dispatch<float, double>(dtype_, [&]<class T>(T) {
        Poller(call).for_each_index(end - begin, [&](std::int64_t offset) {
          const std::int64_t i = begin + offset;
          const auto [first, second] = Distribution::template generate_pair<T>(stream, i);
          y.as<T>()[2 * i] = first;
          if (2 * i + 1 < y.size()) y.as<T>()[2 * i + 1] = second;
        });
      });
    };
    call.parallel_for((y.size() + 1) / 2, {.flops = y.size() * 128}, generate_pairs);
  }

 private:
  Generator generator_;
  std::int32_t dtype_;
};

// The logits are float64, and the output is int64.
class Multinomial {
 public:
  explicit Multinomial(const Node& node)
      : generator_(node), sample_count_(node.get<std::int64_t>("sample_size", 1)) {}

  void shape(Shapes& shapes) const {
    const Shape logits = shapes.input(0, 2);
    shapes.require(logits[1], LITHE_AT_LEAST, 1, "the class count");
    shapes.output(LITHE_INT64, {logits[0], sample_count_});
  }

  void run(Call call, In<double> logits, Out<std::int64_t> y) const {
    const Stream stream = generator_.create_stream();
    const std::int64_t class_count = logits.shape()[1];
    const Work work{.flops = 256 * (logits.size() + y.size()), .scratch_bytes = 8 * class_count};
    const auto sample_rows = [&](std::int64_t begin, std::int64_t end, void* scratch) {
      Poller poller(call);
      auto* cumulative = static_cast<double*>(scratch);
      for (std::int64_t row = begin; row < end; ++row) {
        const double* row_logits = logits.data() + row * class_count;
        double max_logit = row_logits[0];
        poller.for_each_block(class_count, [&](std::int64_t first, std::int64_t last) {
          max_logit = std::max(max_logit, *std::max_element(row_logits + first, row_logits + last));
        });
        double total = 0;
        poller.for_each_index(class_count, [&](std::int64_t i) {
          cumulative[i] = total += std::exp(row_logits[i] - max_logit);
        });
        if (std::isnan(total)) {
          throw std::invalid_argument("a row of logits contains NaN or +inf, or is entirely -inf");
        }
        for (std::int64_t i = row * sample_count_; i < (row + 1) * sample_count_; ++i) {
          const double threshold = stream.uniform<double>(i) * total;
          y[i] = std::upper_bound(cumulative, cumulative + class_count - 1, threshold) - cumulative;
          poller.add_work(std::bit_width<std::uint64_t>(class_count));
        }
      }
    };
    call.parallel_for(logits.shape()[0], work, sample_rows);
  }

 private:
  Generator generator_;
  std::int64_t sample_count_;
};

constexpr std::array kOperators{define<Random<Uniform>>(kDomain, "RandomUniform"),
                                define<Random<Normal>>(kDomain, "RandomNormal"),
                                define<Multinomial>(kDomain, "Multinomial")};

}  // namespace

Definitions get_random_operators() { return kOperators; }

}  // namespace lithe::standard
