#include "tools/cli/machine_limits.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/base/cpu.h"
#include "core/base/thread_pool.h"
#include "tools/cli/samples.h"

namespace lithe::cli {
namespace {

// Enough independent accumulators to hide the 4-cycle latency of 2 FMA units on x86, or of 4 on
// Arm, with registers left for the operands.
#if defined(__x86_64__)
constexpr int kAccumulatorCount = 12;
#else
constexpr int kAccumulatorCount = 24;
#endif
constexpr int kIterationCount = 1 << 19;

// Each probe returns its floating-point operation count or byte count.
template <int Lanes>
struct Probes {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;

  [[gnu::always_inline]] static double multiply_add() {
    Vector accumulators[kAccumulatorCount];
    for (int index = 0; index < kAccumulatorCount; ++index)
      accumulators[index] = Vector{} + static_cast<float>(index);
    for (int iteration = 0; iteration < kIterationCount; ++iteration) {
#pragma GCC unroll 24
      for (Vector& accumulator : accumulators) accumulator = accumulator * 0.999F + 0.5F;
    }
    for (const Vector& accumulator : accumulators) prevent_elimination(accumulator);
    return 2.0 * Lanes * kAccumulatorCount * kIterationCount;
  }

  // Interleaves several streams, because the hardware prefetcher limits the bandwidth of each.
  [[gnu::always_inline]] static double read(std::span<const std::byte> memory) {
    constexpr int kStreamCount = 4;
    const Vector* vectors = reinterpret_cast<const Vector*>(memory.data());
    const std::size_t length = memory.size() / sizeof(Vector) / kStreamCount;
    Vector accumulators[kStreamCount] = {};
    for (std::size_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
      for (int stream = 0; stream < kStreamCount; ++stream)
        accumulators[stream] += vectors[stream * length + i];
    }
    for (const Vector& accumulator : accumulators) prevent_elimination(accumulator);
    return static_cast<double>(memory.size());
  }

  [[gnu::always_inline]] static void prevent_elimination(const Vector& value) {
    [[maybe_unused]] const volatile Vector sink = value;
  }

  // Runs the bandwidth probe, or the multiply-add probe if `memory` is empty.
  [[gnu::always_inline]] static double run(std::span<const std::byte> memory) {
    return memory.empty() ? multiply_add() : read(memory);
  }
};

using Probe = double (*)(std::span<const std::byte>);

double probe_128(std::span<const std::byte> memory) { return Probes<4>::run(memory); }

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] double probe_256(std::span<const std::byte> memory) {
  return Probes<8>::run(memory);
}

[[gnu::target("avx512f")]] double probe_512(std::span<const std::byte> memory) {
  return Probes<16>::run(memory);
}
#endif

Probe select_widest_probe() {
#if defined(__x86_64__)
  if (host_supports("x86-64-v4")) return probe_512;
  if (host_supports("x86-64-v3")) return probe_256;
#endif
  return probe_128;
}

// The peak rate in units of 1e9 per second, with `memory` partitioned among the threads.
double measure_peak_rate(int threads, std::span<const std::byte> memory, std::size_t run_count) {
  const Probe probe = select_widest_probe();
  const std::size_t partition_bytes = memory.size() / threads / kAlignmentBytes * kAlignmentBytes;
  std::vector<double> work(threads);
  const std::vector<double> seconds = time_runs({.run_count = run_count}, [&] {
    parallel_for(threads, threads, [&](std::size_t i) {
      work[i] = probe(memory.subspan(i * partition_bytes, partition_bytes));
    });
  });
  return work[0] * threads / compute_quantile(seconds, 0) / 1e9;
}

}  // namespace

MachineLimits measure_limits(int threads) {
  constexpr std::size_t kBufferBytes = 256 << 20;  // larger than the last-level cache
  const Allocation memory = allocate(kBufferBytes);
  // Unwritten pages would all map to the kernel's shared zero page.
  std::memset(memory.view.data(), 1, memory.view.size());
  return {measure_peak_rate(threads, {}, 20), measure_peak_rate(threads, memory.view, 4)};
}

}  // namespace lithe::cli
