// The per-run state that kernels and operators see: threads, scratch memory, the timeout,
// cancellation and profiling.
#pragma once

#include <lithe/lithe.h>

#include <cstddef>
#include <cstdint>

#include "core/base/thread_pool.h"
#include "vm/heap.h"

namespace lithe::vm {

class RunContext final : public ThreadPoolContext {
 public:
  // The estimated work between two reads of the clock, each of which takes 25 ns.
  static constexpr std::int64_t kPollNs = 20'000;

  explicit RunContext(Heap& heap) : ThreadPoolContext(1), heap_(heap) {}

  // `options` must remain valid until `end_run`.
  void begin_run(const LitheRunOptions& options, int thread_count);
  void end_run();

  // Charges upcoming work to the poll budget. Throws LimitError after a timeout or cancellation.
  void add_estimated_work(std::int64_t nanoseconds) {
    poll_budget_ns_ -= nanoseconds;
    if (poll_budget_ns_ < 0) [[unlikely]] {
      check_limits();
    }
  }

  // Calls `work`, and reports it to the profiler if there is one.
  template <class Describe, class Work>
  void profile(Describe describe, Work work) {
    if (options_->on_profile == nullptr) [[likely]] {
      work();
      return;
    }
    event_ = describe();
    event_.size = sizeof event_;
    event_.start_ns = get_elapsed_ns();
    work();
    event_.duration_ns = get_elapsed_ns() - event_.start_ns;
    options_->on_profile(options_->context, &event_);
  }

 private:
  void on_job(const LitheJob& job) override;
  void on_progress(std::int64_t nanoseconds) override { add_estimated_work(nanoseconds); }
  void on_poll() override { check_limits(); }
  std::byte* reserve_scratch(std::size_t size_bytes) override;

  void check_limits();
  void free_scratch();
  [[nodiscard]] std::int64_t get_elapsed_ns() const;

  Heap& heap_;
  const LitheRunOptions* options_ = nullptr;
  std::int64_t poll_budget_ns_ = 0;
  std::int64_t start_ns_ = 0;
  std::int64_t last_cancel_check_ns_ = 0;  // the time of the last `should_cancel` call
  LitheProfileEvent event_{};
  std::span<std::byte> scratch_;
};

}  // namespace lithe::vm
