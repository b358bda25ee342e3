#include "vm/run_context.h"

#include <chrono>
#include <limits>

#include "vm/limit_error.h"

namespace lithe::vm {
namespace {

constexpr std::int64_t kDefaultPollIntervalNs = 1'000'000;

std::int64_t get_time_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void RunContext::begin_run(const LitheRunOptions& options, int thread_count) {
  reset(thread_count);
  options_ = &options;
  const bool can_stop = options.timeout_ns != 0 || options.should_cancel != nullptr;
  poll_budget_ns_ = can_stop ? kPollNs : std::numeric_limits<std::int64_t>::max();
  if (can_stop || options.on_profile != nullptr) start_ns_ = get_time_ns();
  last_cancel_check_ns_ = 0;
}

void RunContext::end_run() { free_scratch(); }

void RunContext::on_job(const LitheJob& job) {
  if (options_->on_profile == nullptr) return;
  event_.flops += job.flops;
  event_.bytes += job.bytes;
}

std::byte* RunContext::reserve_scratch(std::size_t size_bytes) {
  if (scratch_.size() < size_bytes) {
    free_scratch();
    scratch_ = {static_cast<std::byte*>(heap_.allocate(size_bytes)), size_bytes};
  }
  return scratch_.data();
}

void RunContext::free_scratch() {
  if (!scratch_.empty()) heap_.free(scratch_.data(), scratch_.size());
  scratch_ = {};
}

void RunContext::check_limits() {
  const LitheRunOptions& options = *options_;
  if (options.timeout_ns == 0 && options.should_cancel == nullptr) return;
  poll_budget_ns_ = kPollNs;
  const std::int64_t elapsed = get_elapsed_ns();
  if (options.timeout_ns != 0 && elapsed > options.timeout_ns) {
    throw LimitError(LITHE_TIMED_OUT, fmt::format("the run exceeded its timeout of {} ms",
                                                  static_cast<double>(options.timeout_ns) / 1e6));
  }
  const std::int64_t interval =
      options.poll_interval_ns != 0 ? options.poll_interval_ns : kDefaultPollIntervalNs;
  if (options.should_cancel == nullptr || elapsed - last_cancel_check_ns_ < interval) return;
  last_cancel_check_ns_ = elapsed;
  if (options.should_cancel(options.context) != 0) {
    throw LimitError(LITHE_CANCELLED, "the run was cancelled");
  }
}

std::int64_t RunContext::get_elapsed_ns() const { return get_time_ns() - start_ns_; }

}  // namespace lithe::vm
