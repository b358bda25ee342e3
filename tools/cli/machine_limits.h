// Measures this machine's peak arithmetic throughput and memory bandwidth.
#pragma once

namespace lithe::cli {

struct MachineLimits {
  double gflops = 0;  // of float32 multiply-adds, on the widest vectors
  double gbps = 0;    // of reading main memory
};

// Takes about 0.2 s.
MachineLimits measure_limits(int threads);

}  // namespace lithe::cli
