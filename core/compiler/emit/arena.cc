#include "core/compiler/emit/arena.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/base/tensor.h"
#include "core/compiler/ir/shape.h"

namespace lithe::emit {
namespace {

using ir::Sym;
using Order = std::vector<std::size_t>;

// The buffers from the bottom of the arena up. The largest are placed first, each in the lowest
// gap that fits, so the small ones reuse a few cache lines.
Order compute_stacking_order(std::span<const Buffer> buffers, std::span<const Sym> sizes) {
  std::vector<double> size(sizes.size());
  std::ranges::transform(sizes, size.begin(), ir::estimate);
  Order by_size(buffers.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, {}, [&](std::size_t i) { return std::pair(-size[i], i); });

  std::vector<double> offset(buffers.size());
  const auto offset_of = [&](std::size_t i) { return offset[i]; };
  Order placed;
  for (const std::size_t i : by_size) {
    for (const std::size_t other : placed) {
      if (buffers[other].last < buffers[i].first || buffers[i].last < buffers[other].first) {
        continue;
      }
      if (offset[i] + size[i] <= offset[other]) break;
      offset[i] = std::max(offset[i], offset[other] + size[other]);
    }
    placed.insert(std::ranges::upper_bound(placed, offset[i], {}, offset_of), i);
  }
  return placed;
}

// For each level of the order, the levels that are directly below it at some step. The other
// live buffers below it are below those.
std::vector<Order> find_lower_neighbors(std::span<const Buffer> buffers, const Order& order) {
  struct Event {
    std::size_t step;
    bool is_end;
    std::size_t level;

    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  for (std::size_t level = 0; level < order.size(); ++level) {
    events.push_back({buffers[order[level]].first, false, level});
    events.push_back({buffers[order[level]].last, true, level});
  }
  std::ranges::sort(events);

  std::vector<Order> lower_neighbors(order.size());
  std::set<std::size_t> live;
  for (const Event& event : events) {
    if (event.is_end) {
      live.erase(event.level);
      continue;
    }
    const auto index = live.insert(event.level).first;
    if (index != live.begin()) lower_neighbors[event.level].push_back(*std::prev(index));
    if (std::next(index) != live.end()) lower_neighbors[*std::next(index)].push_back(event.level);
  }
  return lower_neighbors;
}

// Each maximum costs an instruction, so ends that provably lie below another are omitted.
Sym compute_maximum(std::span<const Sym> ends) {
  std::vector<Sym> candidates;
  for (const Sym end : ends) {
    const auto covers = [&](Sym other) { return provably_nonnegative(other - end); };
    if (std::ranges::any_of(candidates, covers)) continue;
    std::erase_if(candidates, [&](Sym other) { return provably_nonnegative(end - other); });
    candidates.push_back(end);
    // Comparing with a long list would cost more than it saves.
    constexpr std::size_t kMaxCandidates = 8;
    if (candidates.size() > kMaxCandidates) {
      candidates[1] = max(candidates[0], candidates[1]);
      candidates.erase(candidates.begin());
    }
  }
  return std::accumulate(candidates.begin(), candidates.end(), Sym(0),
                         [](Sym a, Sym b) { return max(a, b); });
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Buffer> buffers) {
  constexpr std::int64_t kUnit = kAlignmentBytes;
  std::vector<Sym> sizes;
  sizes.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    sizes.push_back(ceil_div(max(buffer.size_bytes, 0), kUnit) * kUnit);
  }
  const Order order = compute_stacking_order(buffers, sizes);
  const std::vector<Order> lower_neighbors = find_lower_neighbors(buffers, order);

  ArenaLayout layout{.offsets_bytes = std::vector<Sym>(buffers.size())};
  std::vector<Sym> ends(order.size());
  std::vector<Sym> uncovered_ends(order.size());
  for (std::size_t level = 0; level < order.size(); ++level) {
    std::vector<Sym> lower_ends;
    for (const std::size_t lower : lower_neighbors[level]) {
      lower_ends.push_back(ends[lower]);
      uncovered_ends[lower] = 0;
    }
    const Sym offset = layout.offsets_bytes[order[level]] = compute_maximum(lower_ends);
    uncovered_ends[level] = ends[level] = offset + sizes[order[level]];
  }
  layout.size_bytes = compute_maximum(uncovered_ends);
  return layout;
}

}  // namespace lithe::emit
