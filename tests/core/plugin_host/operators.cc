// Operators that exercise the C++ layer, and one that violates its contract.
#include <lithe/plugin.hpp>

namespace {

using namespace lithe::plugin;
using Integer = std::int64_t;

// Concatenates the variadic inputs, multiplies by the attribute `factor` and adds the optional
// bias.
struct Join {
  explicit Join(const Node& node) : factor(node.get<Integer>("factor", 1)) {}

  void shape(Shapes& shapes) const {
    Dim length = shapes.constant(0);
    for (std::size_t i = 1; i < shapes.input_count(); ++i) length = length + shapes.input(i, 1)[0];
    shapes.output(LITHE_INT64, {length});
  }

  void run(Call call, std::optional<In<Integer>> bias, Variadic<Integer> parts,
           Out<Integer> y) const {
    const std::span<Integer> joined = call.scratch<Integer>(y.size());
    auto next = joined.begin();
    for (std::size_t i = 0; i < parts.size(); ++i) next = std::ranges::copy(parts[i], next).out;
    call.parallel_for(y.size(), {.flops = 1'000'000}, [&](Integer begin, Integer end, void*) {
      for (Integer i = begin; i < end; ++i) y[i] = joined[i] * factor + (bias ? (*bias)[0] : 0);
    });
  }

  Integer factor;
};

// The first element of the input selects a failure mode.
struct Misbehave {
  void shape(Shapes& shapes) const { shapes.output(LITHE_INT64, {shapes.data_dependent()}); }

  void run(Call call, In<Integer> mode, Out<Integer> y) const {
    if (mode[0] == 0) y.allocate({0});
    if (mode[0] == 1) throw std::runtime_error("operator failure");
    if (mode[0] == 2) throw 42;
    if (mode[0] == 3) y.allocate({-1});
    if (mode[0] == 4) {
      call.parallel_for(8, {.flops = 1'000'000},
                        [](auto...) { throw std::runtime_error("in a task"); });
    }
    if (mode[0] == 5) y.allocate({1'000'000});
  }
};

}  // namespace

LITHE_PLUGIN("test", define<Join>("test", "Join", 2, 3), define<Misbehave>("test", "Misbehave"))
