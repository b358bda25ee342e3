// `lithe profile`.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/reports.h"
#include "tools/cli/samples.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

using Events = std::vector<LitheProfileEvent>;

// Sums a run's events by site, in order of first execution.
class SiteAccumulator {
 public:
  void add_run(const Events& events) {
    for (const LitheProfileEvent& event : events) {
      const auto [row_index, is_new] = row_indices_.try_emplace(event.site, rows_.size());
      if (is_new) {
        rows_.push_back(
            {event.nodes, event.operator_name == nullptr ? "" : event.operator_name, event.site});
        samples_.emplace_back();
      }
      ProfileRow& row = rows_[row_index->second];
      std::vector<double>& samples = samples_[row_index->second];
      if (samples.size() <= run_count_) {
        samples.resize(run_count_ + 1);
        row.call_count = row.flops = row.bytes = 0;
      }
      samples.back() += event.duration_ns * 1e-9;
      ++row.call_count;
      row.flops += event.flops;
      row.bytes += event.bytes;
    }
    ++run_count_;
  }

  std::vector<ProfileRow> compute_rows() {
    for (std::size_t i = 0; i < rows_.size(); ++i)
      rows_[i].seconds = compute_quantile(samples_[i], 0.5);
    return rows_;
  }

 private:
  std::map<std::uint32_t, std::size_t> row_indices_;
  std::vector<ProfileRow> rows_;
  std::vector<std::vector<double>> samples_;  // by row, then by run
  std::size_t run_count_ = 0;
};

void print_row(const ProfileRow& row, const ProfileReport& report) {
  constexpr std::size_t kMaxNodesBytes = 120;
  fmt::print("{:>9} {:>5.1f}% {:>6} {:>8.1f} {:>4.0f}% {:>7.1f} {:>4.0f}%  {}\n",
             format_duration(row.seconds), 100 * row.seconds / report.run_seconds, row.call_count,
             row.gflops(), 100 * row.gflops() / report.limits.gflops, row.gbps(),
             100 * row.gbps() / report.limits.gbps,
             escape_text(truncate_text(row.nodes, kMaxNodesBytes)));
}

ProfileRow sum_rows(std::span<const ProfileRow> rows, std::string label) {
  ProfileRow total{.nodes = std::move(label)};
  for (const ProfileRow& row : rows) {
    total.call_count += row.call_count;
    total.seconds += row.seconds;
    total.flops += row.flops;
    total.bytes += row.bytes;
  }
  return total;
}

void print_report(const ProfileReport& report, std::size_t max_row_count) {
  const std::span rows(report.rows);
  const std::size_t printed_count =
      max_row_count == 0 ? rows.size() : std::min(max_row_count, rows.size());
  fmt::print("{:>9} {:>6} {:>6} {:>8} {:>5} {:>7} {:>5}  nodes\n", "time", "% run", "calls",
             "GFLOP/s", "peak", "GB/s", "mem");
  for (const ProfileRow& row : rows.first(printed_count)) print_row(row, report);
  if (printed_count < rows.size()) {
    print_row(sum_rows(rows.subspan(printed_count),
                       fmt::format("({} others)", rows.size() - printed_count)),
              report);
  }
  print_row(sum_rows(rows, "(all kernels and operators)"), report);
  fmt::print("\nA run takes {}: the median of {}, on {} thread{} with {} kernels.\n",
             format_duration(report.run_seconds), report.run_count, report.threads,
             report.threads == 1 ? "" : "s", report.target.empty() ? "no" : report.target);
  fmt::print("This machine's limits are {:.0f} GFLOP/s in float32, and {:.1f} GB/s from memory.\n",
             report.limits.gflops, report.limits.gbps);
}

}  // namespace

void profile(const ProfileArguments& arguments) {
  const Workload workload(arguments.workload, OverwriteGuard({arguments.trace}));
  Events events;
  const LitheRunOptions options{.context = &events,
                                .on_profile = [](void* context, const LitheProfileEvent* event) {
                                  static_cast<Events*>(context)->push_back(*event);
                                }};
  workload.run(options);  // to warm the caches, and to size `events`
  SiteAccumulator accumulator;
  std::vector<double> run_seconds;
  time_runs(arguments.repetition, [&] {
    events.clear();
    const Stopwatch stopwatch;
    workload.run(options);
    run_seconds.push_back(stopwatch.seconds());
    accumulator.add_run(events);
  });

  const LitheModelInfo& info = workload.info();
  ProfileReport report{info.target,
                       info.threads,
                       run_seconds.size(),
                       compute_quantile(run_seconds, 0.5),
                       measure_limits(info.threads),
                       accumulator.compute_rows()};
  if (!arguments.in_order) {
    std::ranges::sort(report.rows, std::greater(), &ProfileRow::seconds);
  }
  if (!arguments.trace.empty()) {
    const std::string trace = to_trace_json(events);
    write_file(arguments.trace, std::as_bytes(std::span(trace)));
  }
  arguments.json ? fmt::print("{}", to_json(report))
                 : print_report(report, arguments.max_row_count);
}

}  // namespace lithe::cli
