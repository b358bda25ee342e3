// The memory planner, against plain integers.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <vector>

#include "core/compiler/emit/arena.h"
#include "core/compiler/ir/build.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::emit {
namespace {

using namespace ir;

Shape make_two_dimensions() {
  return make_value({.extents = {std::nullopt, std::nullopt}}).shape();
}

std::int64_t generate_integer(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

// Sizes whose order changes with the dimensions, and that may be empty or negative.
Sym generate_size(Sym n, Sym m) {
  const std::vector<Sym> factors{1, n, m, n * m, (n - 3) / 2, min(n, m), 300 - m, n % 7};
  return generate_integer(1, 130) * factors[generate_integer(0, 7)] *
         factors[generate_integer(0, 2)];
}

TEST(Arena, LiveBuffersNeverOverlapAtAnyShape) {
  EXPECT_TRUE(rc::check([] {
    const Context context;
    const Shape dimensions = make_two_dimensions();
    std::vector<Buffer> buffers(generate_integer(1, 40));
    for (Buffer& buffer : buffers) {
      buffer.size_bytes = generate_size(dimensions[0], dimensions[1]);
      buffer.first = generate_integer(0, 30);
      buffer.last = buffer.first + generate_integer(0, generate_integer(0, 30));
    }
    const ArenaLayout layout = lay_out_arena(buffers);

    for (const std::int64_t max_extent : {1, 9, 2000}) {
      const Shape extents{generate_integer(0, max_extent), generate_integer(0, max_extent)};
      const auto evaluate = [&](Sym x) {
        return substitute(x, dimensions, extents).constant().value();
      };
      std::vector<std::int64_t> begins;
      std::vector<std::int64_t> ends;
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        begins.push_back(evaluate(layout.offsets_bytes[i]));
        ends.push_back(begins[i] + std::max<std::int64_t>(evaluate(buffers[i].size_bytes), 0));
        RC_ASSERT(begins[i] >= 0 && begins[i] % std::int64_t{kAlignmentBytes} == 0);
        for (std::size_t j = 0; j < i; ++j) {
          if (buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first) continue;
          RC_ASSERT(ends[i] <= begins[j] || ends[j] <= begins[i]);
        }
      }
      RC_ASSERT(std::ranges::max(ends) <= evaluate(layout.size_bytes));
    }
  }));
}

TEST(Arena, SequenceNeedsOnlyItsLargestAdjacentPair) {
  const Context context;
  const Sym unit = 64 * make_two_dimensions()[0];
  std::vector<Buffer> buffers;
  for (const int units : {8, 2, 4, 4, 1, 3, 6, 1}) {
    buffers.push_back({units * unit, buffers.size(), buffers.size() + 1});
  }
  EXPECT_EQ(lay_out_arena(buffers).size_bytes, (8 + 2) * unit);
}

}  // namespace
}  // namespace lithe::emit
