// Repeated timings.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "tools/cli/commands.h"

namespace lithe::cli {

// Calls `body` as `repetition` specifies, and returns each call's duration in seconds.
template <class Body>
std::vector<double> time_runs(const Repetition& repetition, Body body) {
  constexpr std::size_t kMinRunCount = 3;
  constexpr std::size_t kMaxRunCount = 100'000;
  std::vector<double> samples;
  const Stopwatch total;
  const auto is_done = [&] {
    if (repetition.run_count != 0) return samples.size() == repetition.run_count;
    return samples.size() == kMaxRunCount ||
           (samples.size() >= kMinRunCount && total.seconds() >= repetition.seconds);
  };
  while (!is_done()) {
    const Stopwatch stopwatch;
    body();
    samples.push_back(stopwatch.seconds());
  }
  return samples;
}

// The nearest-rank quantile: the smallest sample that is >= `fraction` of the samples.
inline double compute_quantile(std::vector<double> samples, double fraction) {
  const auto rank = std::max(1L, std::lround(std::ceil(fraction * samples.size())));
  std::ranges::nth_element(samples, samples.begin() + rank - 1);
  return samples[rank - 1];
}

}  // namespace lithe::cli
