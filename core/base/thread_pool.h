// The process-wide thread pool. Workers start on first use, serve concurrent callers, sleep within
// 1 ms of becoming idle, and are restarted on demand in a forked child.
#pragma once

#include <lithe/plugin.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>

#include "core/base/cpu_quota.h"
#include "core/base/tensor.h"

namespace lithe {

inline constexpr int kMaxThreads = 256;

// One caller's handle to the pool, which implements the LitheThreads interface of kernels. It runs
// one job at a time, on the calling thread plus as many idle workers as the job's cost amortizes.
class ThreadPoolContext : public LitheThreads {
 public:
  // `thread_count` includes the caller. 0 selects get_default_thread_count().
  explicit ThreadPoolContext(int thread_count);
  ThreadPoolContext(const ThreadPoolContext&) = delete;
  ThreadPoolContext& operator=(const ThreadPoolContext&) = delete;
  virtual ~ThreadPoolContext() = default;

  [[nodiscard]] int thread_count() const { return thread_count_; }
  // Rethrows the exception, if any, that made `parallel_for` or `poll` return a negative value.
  // Until then, both keep returning a negative value.
  void rethrow_failure();

 protected:
  // Discards a pending failure and changes the thread count, which must be in [1, kMaxThreads].
  void reset(int thread_count);

  // These hooks run on the calling thread. An exception from one stops the job.
  virtual void on_job(const LitheJob& /*job*/) {}
  // Called before each chunk, with a lower bound on its duration.
  virtual void on_progress(std::int64_t /*estimated_ns*/) {}
  // Called for LitheThreads::poll, and periodically while the caller waits for workers.
  virtual void on_poll() {}
  // Returns aligned scratch memory, which is valid until the next call.
  virtual std::byte* reserve_scratch(std::size_t size_bytes);

 private:
  std::int32_t run_job(const LitheJob& job);
  std::int32_t poll_for_stop();
  // Returns false, and stops the job, if `hook` throws.
  template <class Hook>
  bool call_hook(Hook hook) noexcept;

  int thread_count_;
  std::exception_ptr failure_;
  std::atomic<bool> is_stopped_ = false;  // whether `failure_` is set, for workers to read
  std::thread::id caller_id_;             // set only during a parallel job
  Allocation scratch_;
};

// Calls `body` for each index in [0, count) on up to `thread_count` threads (0 for the default).
// Each call should take at least 10 us. If a call throws, higher indices may be skipped, and the
// exception of the lowest index is rethrown.
void parallel_for(int thread_count, std::size_t count,
                  const std::function<void(std::size_t)>& body);

}  // namespace lithe
