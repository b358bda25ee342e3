// The memory that a model's recent runs used, which determines how much a heap keeps cached.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <functional>

namespace lithe {

// Thread-safe. Concurrent runs may overwrite each other's samples, which only delays an estimate.
class FootprintHistory {
 public:
  // Footprints up to this size are not tracked, so that small runs write no shared cache line.
  static constexpr std::size_t kUntrackedBytes = std::size_t{8} << 20U;

  // The second largest recent footprint, so that a single outlier does not count.
  [[nodiscard]] std::size_t recurring_bytes() const { return recurring_bytes_; }

  void record(std::size_t footprint_bytes) {
    if (footprint_bytes <= kUntrackedBytes && max_bytes_ <= kUntrackedBytes) return;
    samples_[sample_count_++ % kWindowLength] = footprint_bytes;
    std::array<std::size_t, kWindowLength> sorted;
    std::copy(samples_.begin(), samples_.end(), sorted.begin());
    std::ranges::nth_element(sorted, sorted.begin() + 1, std::greater());
    max_bytes_ = sorted[0];
    recurring_bytes_ = sorted[1];
  }

  // For a model that is being freed. A heap may still refer to this object.
  void clear() { recurring_bytes_ = 0; }

 private:
  static constexpr std::size_t kWindowLength = 32;

  std::array<std::atomic<std::size_t>, kWindowLength> samples_{};
  std::atomic<std::size_t> sample_count_ = 0;
  std::atomic<std::size_t> max_bytes_ = 0;
  std::atomic<std::size_t> recurring_bytes_ = 0;
};

}  // namespace lithe
