// The results of `inspect`, `bench` and `profile`, and their JSON encodings.
#pragma once

#include <lithe/lithe.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "serializer/reader.h"
#include "tools/cli/machine_limits.h"

namespace lithe::cli {

struct RequiredOperator {
  std::string domain;
  std::string name;
  std::int64_t version = 0;
  bool built_in = false;

  auto operator<=>(const RequiredOperator&) const = default;
};

struct Inspection {
  Artifact artifact;
  std::uint64_t file_bytes = 0;
  bool trusted = false;
  std::vector<RequiredOperator> operators;
  std::optional<std::string> bytecode;
};

struct BenchReport {
  std::string target;
  int threads = 0;
  double load_seconds = 0;
  double first_run_seconds = 0;
  std::size_t run_count = 0;
  double min_seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  // The growth of the resident set size since before the model was loaded.
  std::int64_t loaded_bytes = 0;
  std::int64_t peak_bytes = 0;
};

// One call site, for one run of the model.
struct ProfileRow {
  std::string nodes;
  std::string operator_name;  // empty for a generated kernel
  std::uint32_t site = 0;
  std::int64_t call_count = 0;
  double seconds = 0;  // the median over the runs
  std::int64_t flops = 0;
  std::int64_t bytes = 0;

  [[nodiscard]] double gflops() const { return seconds > 0 ? flops / seconds / 1e9 : 0; }
  [[nodiscard]] double gbps() const { return seconds > 0 ? bytes / seconds / 1e9 : 0; }
};

struct ProfileReport {
  std::string target;
  int threads = 0;
  std::size_t run_count = 0;
  double run_seconds = 0;
  MachineLimits limits;
  std::vector<ProfileRow> rows;
};

std::string to_json(const Inspection& inspection);
std::string to_json(const BenchReport& report);
std::string to_json(const ProfileReport& report);
// In the Trace Event format, which Perfetto opens.
std::string to_trace_json(std::span<const LitheProfileEvent> events);

}  // namespace lithe::cli
