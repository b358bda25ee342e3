// Sorting, selection and heap construction that poll for cancellation. The entries must be
// distinct. Quicksort partitions the large ranges, and the standard algorithms finish the small
// ones, so no comparison pays for polling.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "plugins/standard/mix_bits.h"
#include "plugins/standard/poller.h"

namespace lithe::standard {

// std::sort takes about 2 ms for this many entries.
inline constexpr std::size_t kMaxUninterruptedCount = 2 * Poller::kStepsPerPoll;

// Hoare partition. Returns the size of the lower part. Neither part is empty.
template <class Entry>
std::size_t partition_entries(std::span<Entry> entries, Poller& poller) {
  // The pivot is the median of three samples near the quartiles. Their offset depends on the
  // address, which is randomized, so that no input reliably produces the worst case.
  const std::size_t quarter = entries.size() / 4;
  const std::size_t offset =
      mix_bits(reinterpret_cast<std::uintptr_t>(entries.data()) + quarter) % (quarter / 8);
  const auto [low, high] = std::minmax(entries[quarter + offset], entries[2 * quarter + offset]);
  const Entry pivot = std::clamp(entries[3 * quarter + offset], low, high);

  constexpr std::int64_t kBlockLength = Poller::kStepsPerPoll / 2;
  Entry* left = entries.data();
  Entry* right = left + entries.size();
  while (right - left >= 2 * kBlockLength) {
    Entry* const left_limit = left + kBlockLength;
    Entry* const right_limit = right - kBlockLength;
    for (;; std::iter_swap(left++, --right)) {
      while (left != left_limit && *left < pivot) ++left;
      while (right != right_limit && right[-1] >= pivot) --right;
      if (left == left_limit || right == right_limit) break;
    }
    poller.add_work(2 * kBlockLength);
  }
  return std::partition(left, right, [&](Entry entry) { return entry < pivot; }) - entries.data();
}

template <class Entry>
void sort_entries(std::span<Entry> entries, Poller& poller) {
  while (entries.size() > kMaxUninterruptedCount) {
    const std::size_t lower_count = partition_entries(entries, poller);
    sort_entries(entries.first(lower_count), poller);
    entries = entries.subspan(lower_count);
  }
  std::sort(entries.begin(), entries.end());
  poller.add_work(std::ssize(entries) * std::bit_width(entries.size()));
}

// Equivalent to std::nth_element at `index`.
template <class Entry>
void select_entry(std::span<Entry> entries, std::size_t index, Poller& poller) {
  while (entries.size() > kMaxUninterruptedCount) {
    const std::size_t lower_count = partition_entries(entries, poller);
    if (index < lower_count) {
      entries = entries.first(lower_count);
    } else {
      entries = entries.subspan(lower_count);
      index -= lower_count;
    }
  }
  std::nth_element(entries.begin(), entries.begin() + index, entries.end());
  poller.add_work(std::ssize(entries));
}

// Equivalent to std::make_heap with std::greater.
template <class Entry>
void make_min_heap(std::span<Entry> entries, Poller& poller) {
  const std::int64_t count = std::ssize(entries);
  poller.for_each_index(count / 2, [&](std::int64_t step) {
    std::int64_t hole = count / 2 - 1 - step;
    const Entry entry = entries[hole];
    for (std::int64_t child = 2 * hole + 1; child < count; child = 2 * hole + 1) {
      child += child + 1 < count && entries[child + 1] < entries[child];
      if (entry < entries[child]) break;
      entries[hole] = entries[child];
      hole = child;
    }
    entries[hole] = entry;
  });
}

}  // namespace lithe::standard
