// Cast between strings and float32, float64, int64 or uint64, independent of the locale.
#include <charconv>
#include <cmath>
#include <limits>

#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

template <class Visitor>
void dispatch_number(std::int32_t dtype, Visitor visit) {
  dispatch<float, double, std::int64_t, std::uint64_t>(dtype, visit);
}

// Produces the shortest text that round-trips to the same number.
struct ToString {
  void shape(Shapes& shapes) const {
    dispatch_number(shapes.input(0).dtype(), [](auto) {});
    shapes.output(LITHE_STRING, shapes.input(0));
  }

  void run(Call call, In<> x, Out<String> y) const {
    dispatch_number(x.dtype(), [&]<class T>(T) {
      const auto format = [&](T value) {
        if (std::isnan(value)) return call.string("NaN");
        if (std::isinf(value)) return call.string(value > 0 ? "INF" : "-INF");
        std::array<char, 32> text;
        return call.string({text.data(), std::to_chars(text.begin(), text.end(), value).ptr});
      };
      Poller(call).for_each_index(x.size(), [&](std::int64_t i) { y[i] = format(x.as<T>()[i]); });
    });
  }
};

template <class T>
T parse(std::string_view text) {
  std::string_view digits = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  digits.remove_prefix(std::min(digits.size(), digits.find_first_not_of(" \t\r\n")));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  const auto read = [&](auto& value) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    return error == std::errc() && end == digits.end();
  };
  if (T value = 0; read(value)) return value;
  // An out-of-range float becomes 0 or infinity, and an integer is truncated toward zero.
  using Limits = std::numeric_limits<T>;
  if (long double wide = 0; read(wide)) {
    if (!Limits::is_integer || (wide > Limits::lowest() - 1.0L && wide < Limits::max() + 1.0L)) {
      return static_cast<T>(wide);
    }
  }
  throw std::invalid_argument("the string '" + std::string(text.substr(0, 80)) +
                              "' is not a number representable as " + dtype_name(dtype_of<T>()));
}

class FromString {
 public:
  explicit FromString(const Node& node)
      : to_(static_cast<std::int32_t>(node.get<std::int64_t>("to"))) {
    dispatch_number(to_, [](auto) {});
  }

  void shape(Shapes& shapes) const { shapes.output(to_, shapes.input(0)); }

  void run(Call call, In<String> x, Out<> y) const {
    Poller poller(call);
    dispatch_number(to_, [&]<class T>(T) {
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const std::string_view text = text_of(x[i]);
        y.as<T>()[i] = parse<T>(text);
        poller.add_work(std::ssize(text));
      }
    });
  }

 private:
  std::int32_t to_;
};

constexpr std::array kOperators{define<ToString>(kDomain, "ToString"),
                                define<FromString>(kDomain, "FromString")};

}  // namespace

Definitions get_string_cast_operators() { return kOperators; }

}  // namespace lithe::standard
