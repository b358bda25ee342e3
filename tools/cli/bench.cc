// `lithe bench`.
#include <fmt/core.h>
#include <malloc.h>

#include <fstream>

#include "core/base/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/reports.h"
#include "tools/cli/samples.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

std::int64_t read_status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  fail("cannot measure memory: /proc/self/status has no {}", key);
}

// Frees the compiler's heap pages and resets VmHWM. Returns the resident set size.
std::int64_t reset_peak_memory() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  return read_status_bytes("VmRSS:");
}

void print_report(const BenchReport& report) {
  fmt::print("kernels    {}, {} thread{}\n", report.target.empty() ? "none" : report.target,
             report.threads, report.threads == 1 ? "" : "s");
  fmt::print("load       {}\n", format_duration(report.load_seconds));
  fmt::print("first run  {}\n", format_duration(report.first_run_seconds));
  fmt::print("median     {} over {} runs\n", format_duration(report.median_seconds),
             report.run_count);
  fmt::print("fastest    {}\n", format_duration(report.min_seconds));
  fmt::print("p99        {}\n", format_duration(report.p99_seconds));
  fmt::print("memory     {} once loaded, {} at the peak\n", format_size(report.loaded_bytes),
             format_size(report.peak_bytes));
}

}  // namespace

void bench(const BenchArguments& arguments) {
  const Bytes compiled = compile_if_needed(arguments.workload, Compression::kZstd);
  const std::int64_t baseline_bytes = reset_peak_memory();
  const auto measure_growth = [&](std::string_view key) {
    return std::max<std::int64_t>(0, read_status_bytes(key) - baseline_bytes);
  };

  const Stopwatch load_stopwatch;
  Model model = load_model(arguments.workload, compiled);
  BenchReport report{.load_seconds = load_stopwatch.seconds(),
                     .loaded_bytes = measure_growth("VmRSS:")};
  const Workload workload(arguments.workload, std::move(model));
  const auto run_once = [&] { workload.run(); };
  report.first_run_seconds = time_runs({.run_count = 1}, run_once)[0];
  report.peak_bytes = measure_growth("VmHWM:");
  const std::vector<double> samples = time_runs(arguments.repetition, run_once);

  report.target = workload.info().target;
  report.threads = workload.info().threads;
  report.run_count = samples.size();
  report.min_seconds = compute_quantile(samples, 0);
  report.median_seconds = compute_quantile(samples, 0.5);
  report.p99_seconds = compute_quantile(samples, 0.99);
  arguments.json ? fmt::print("{}", to_json(report)) : print_report(report);
}

}  // namespace lithe::cli
