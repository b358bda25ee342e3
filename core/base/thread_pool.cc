#include "core/base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "core/base/error.h"

namespace lithe {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using std::memory_order_acquire;
using std::memory_order_relaxed;
using std::memory_order_release;

// Peak throughput of one core at 2 GHz: two 256-bit FMAs, or 32 bytes from L2, per cycle. Dividing
// a job's cost by these gives a lower bound on its duration.
constexpr std::int64_t kFlopsPerNs = 64;
constexpr std::int64_t kBytesPerNs = 64;
// The minimum work per thread that amortizes a fork-join. A fork-join transfers about six cache
// lines between cores, plus every output line that the next job reads on another core.
constexpr std::int64_t kMinThreadWorkNs = 1500;
// The minimum work per thread that amortizes waking a sleeping worker, which costs a futex call and
// kSpinTime of spinning afterwards.
constexpr std::int64_t kMinWakeupWorkNs = 5000;
// The minimum chunk duration is 1/32 of a thread's work, clamped to this range. It bounds the load
// imbalance at the end of a job.
constexpr std::int64_t kMinChunkFloorNs = 500;
constexpr std::int64_t kMinChunkCeilingNs = 20'000;
// The maximum chunk duration bounds the cancellation latency. Scalar code and random accesses to
// main memory run up to 64 times slower than the estimates, so a chunk is at most 32 MFLOP and 8
// MB.
constexpr std::int64_t kMaxChunkNs = 500'000;
constexpr std::int64_t kMaxChunkBytes = 8'000'000;
// How long an idle worker spins before it sleeps. It covers a serial kernel or a Python call
// between two jobs.
constexpr auto kSpinTime = 500us;
// Two cache lines, because the adjacent-line prefetcher causes false sharing within an aligned
// pair.
constexpr std::size_t kFalseSharingBytes = 128;
constexpr std::size_t kMaxScratchGapBytes = 512 << 10;

void cpu_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Spins until `is_ready` returns true or kSpinTime elapses, and returns false on timeout. It yields
// periodically, because the awaited thread may be runnable on the same core.
template <class Predicate>
bool spin_until(Predicate is_ready) {
  for (Clock::time_point deadline;;) {
    for (int iteration = 0; iteration < 512; ++iteration) {
      if (is_ready()) return true;
      cpu_pause();
    }
    const Clock::time_point now = Clock::now();
    if (deadline == Clock::time_point{}) deadline = now + kSpinTime;
    if (now > deadline) return false;
    std::this_thread::yield();
  }
}

// Linux usually schedules a new thread on its creator's CPU, and takes up to 4 ms to migrate it to
// an idle one, which exceeds the load time of most models. The thread therefore starts with an
// affinity mask that excludes the creator's CPU, and the full mask is restored afterwards.
bool create_thread_on_other_cpu(void* (*entry)(void*), void* argument) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  const bool has_others = CPU_COUNT(&others) != 0;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (has_others) pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, entry, argument) == 0;
  pthread_attr_destroy(&attributes);
  if (started && has_others) pthread_setaffinity_np(thread, sizeof allowed, &allowed);
  // A sandbox may deny sched_setaffinity.
  return started || pthread_create(&thread, nullptr, entry, argument) == 0;
}

struct Range {
  std::uint32_t begin;
  std::uint32_t end;
};

// The unclaimed work units of one thread. The owner claims from the front and work-stealing threads
// from the back, so a thread processes the same data in every run and finds it in its cache.
class WorkRange {
 public:
  enum class Side : std::uint8_t { kFront, kBack };

  void reset(Range range) { remaining_.store(range, memory_order_relaxed); }

  // Claims half of the remaining units, clamped to [min_units, max_units]. Returns an empty range
  // if none remain.
  Range claim(Side side, std::uint32_t min_units, std::uint32_t max_units) {
    Range remaining = remaining_.load(memory_order_relaxed);
    while (remaining.begin != remaining.end) {
      const std::uint32_t length = remaining.end - remaining.begin;
      const std::uint32_t claimed_count =
          std::min(length, std::clamp((length + 1) / 2, min_units, max_units));
      const std::uint32_t split =
          side == Side::kFront ? remaining.begin + claimed_count : remaining.end - claimed_count;
      const Range front{remaining.begin, split};
      const Range back{split, remaining.end};
      if (remaining_.compare_exchange_weak(remaining, side == Side::kFront ? back : front,
                                           memory_order_relaxed)) {
        return side == Side::kFront ? front : back;
      }
    }
    return remaining;
  }

 private:
  std::atomic<Range> remaining_{};
};

struct Worker;

// The shared state of a running job, on the caller's stack. A work unit is 2^unit_shift work items;
// unit_shift is 0 unless the item count exceeds 31 bits.
struct alignas(kFalseSharingBytes) ParallelJob {
  LitheTask task;
  const void* closure;
  std::int64_t count;
  std::byte* scratch;
  std::size_t scratch_stride_bytes;
  std::uint32_t min_chunk_units;
  std::uint32_t max_chunk_units;
  std::uint16_t unit_shift;
  std::uint16_t thread_count = 1;  // the caller has thread index 0
  std::atomic<std::int32_t> error_code = 0;
  std::array<std::uint8_t, kMaxThreads> workers;  // the pool index of each thread index
  alignas(kFalseSharingBytes) WorkRange caller_range;

  [[nodiscard]] Worker& get_worker(unsigned thread_index) const;
  WorkRange& get_work_range(unsigned thread_index);

  // Runs the thread's own range, then steals from the other threads' ranges. Returns early if
  // `before_chunk` returns false.
  template <class BeforeChunk>
  void run_chunks(unsigned thread_index, BeforeChunk before_chunk) {
    std::byte* own_scratch = scratch + thread_index * scratch_stride_bytes;
    for (unsigned step = 0; step < thread_count; ++step) {
      WorkRange& source = get_work_range((thread_index + step) % thread_count);
      const WorkRange::Side side = step == 0 ? WorkRange::Side::kFront : WorkRange::Side::kBack;
      for (Range units; units = source.claim(side, min_chunk_units, max_chunk_units),
                        units.begin != units.end;) {
        if (!before_chunk(units.end - units.begin)) return;
        const std::int64_t end = std::min(count, std::int64_t{units.end} << unit_shift);
        record_error(task(closure, std::int64_t{units.begin} << unit_shift, end, own_scratch));
      }
    }
  }

  void record_error(std::int32_t code) {
    std::int32_t max_code = 0;
    while (code > max_code &&
           !error_code.compare_exchange_weak(max_code, code, memory_order_relaxed)) {
    }
  }
};

// A worker's mailbox, in one cache line. Only the caller that acquired the worker may post to it.
struct alignas(kFalseSharingBytes) Worker {
  enum class State : std::uint32_t { kNotStarted, kIdle, kAsleep, kPosted, kRunning };

  std::atomic<State> state = State::kNotStarted;
  unsigned thread_index = 0;
  ParallelJob* job = nullptr;
  WorkRange range;

  void post(ParallelJob& new_job, unsigned index, Range units) {
    job = &new_job;
    thread_index = index;
    range.reset(units);
    const State before = state.exchange(State::kPosted, std::memory_order_acq_rel);
    if (before == State::kAsleep) call_futex(FUTEX_WAKE_PRIVATE, 1);
    if (before == State::kNotStarted) start_thread();
  }

  [[nodiscard]] bool is_awake() const {
    const State now = state.load(memory_order_relaxed);
    return now != State::kNotStarted && now != State::kAsleep;
  }

  // Waits until the worker has finished the job. If it has not started the job, because it is
  // asleep or descheduled, the post is retracted instead.
  template <class OnWait>
  void join(OnWait on_wait) {
    if (state.load(memory_order_relaxed) == State::kPosted &&
        try_transition(State::kPosted, State::kIdle)) {
      return;
    }
    const auto has_finished = [&] { return state.load(memory_order_acquire) != State::kRunning; };
    if (spin_until(has_finished)) return;
    while (!has_finished()) {
      on_wait();
      std::this_thread::sleep_for(50us);
    }
  }

 private:
  bool try_transition(State from, State to) {
    return state.compare_exchange_strong(from, to, std::memory_order_acq_rel);
  }

  // std::atomic::wait is avoided, because a forked child would inherit its process-wide waiter
  // table.
  void call_futex(int operation, std::uint32_t value) {
    syscall(SYS_futex, &state, operation, value, nullptr, nullptr, 0);
  }

  // If thread creation fails, the other threads steal this worker's range, and the next job
  // retries.
  void start_thread() {
    // Workers block asynchronous signals, so that those reach the application's threads. The new
    // thread inherits this mask.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, signal);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const auto entry = [](void* self) -> void* { static_cast<Worker*>(self)->run_loop(); };
    if (!create_thread_on_other_cpu(entry, this))
      state.store(State::kNotStarted, memory_order_relaxed);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void run_loop() {
    pthread_setname_np(pthread_self(), "lithe-worker");
    for (;;) {
      if (spin_until([&] { return state.load(memory_order_relaxed) == State::kPosted; })) {
        if (!try_transition(State::kPosted, State::kRunning)) continue;
        job->run_chunks(thread_index, [](std::uint32_t) { return true; });
        state.store(State::kIdle, memory_order_release);
      } else if (try_transition(State::kIdle, State::kAsleep)) {
        while (state.load(memory_order_relaxed) == State::kAsleep) {
          call_futex(FUTEX_WAIT_PRIVATE, static_cast<std::uint32_t>(State::kAsleep));
        }
      }
    }
  }
};

// Lock-free, so that a forked child cannot inherit a held lock.
struct Pool {
  std::array<std::atomic<std::uint64_t>, kMaxThreads / 64> acquired_mask{};
  std::array<Worker, kMaxThreads> workers;

  // Adds free workers with pool indices below `index_limit` to `job`, until it has `thread_count`
  // threads. The lowest indices come first, so a single caller gets the same workers every time.
  void acquire_workers(ParallelJob& job, unsigned thread_count, unsigned index_limit) {
    for (unsigned base = 0; base < index_limit && job.thread_count < thread_count; base += 64) {
      const std::uint64_t allowed = ~std::uint64_t{0} >> (64 - std::min(64U, index_limit - base));
      std::uint64_t before = acquired_mask[base / 64].load(memory_order_relaxed);
      std::uint64_t chosen = 0;
      do {
        std::uint64_t surplus = allowed & ~before;
        for (unsigned n = job.thread_count; n < thread_count; ++n) surplus &= surplus - 1;
        chosen = allowed & ~before & ~surplus;
      } while (chosen != 0 && !acquired_mask[base / 64].compare_exchange_weak(
                                  before, before | chosen, memory_order_acquire));
      for (; chosen != 0; chosen &= chosen - 1) {
        job.workers[job.thread_count++] = base + std::countr_zero(chosen);
      }
    }
  }

  void release_workers(const ParallelJob& job) {
    std::array<std::uint64_t, kMaxThreads / 64> released_mask{};
    for (unsigned thread_index = 1; thread_index < job.thread_count; ++thread_index) {
      released_mask[job.workers[thread_index] / 64] |= std::uint64_t{1}
                                                       << (job.workers[thread_index] % 64);
    }
    for (std::size_t word = 0; word < released_mask.size(); ++word) {
      if (released_mask[word] != 0)
        acquired_mask[word].fetch_and(~released_mask[word], memory_order_release);
    }
  }
};

constinit Pool pool;
constinit unsigned fork_generation = 0;  // written only in a new child, which has one thread

// A forked child inherits no threads, so its pool is reset.
[[gnu::constructor]] void register_fork_handler() {
  pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&pool);
    ++fork_generation;
  });
}

Worker& ParallelJob::get_worker(unsigned thread_index) const {
  return pool.workers[workers[thread_index]];
}
WorkRange& ParallelJob::get_work_range(unsigned thread_index) {
  return thread_index == 0 ? caller_range : get_worker(thread_index).range;
}

ThreadPoolContext& get_context(const LitheThreads* threads) {
  return const_cast<ThreadPoolContext&>(static_cast<const ThreadPoolContext&>(*threads));
}

}  // namespace

template <class Hook>
bool ThreadPoolContext::call_hook(Hook hook) noexcept {
  if (is_stopped_.load(memory_order_relaxed)) return false;
  try {
    hook();
  } catch (...) {
    failure_ = std::current_exception();
    is_stopped_.store(true, memory_order_relaxed);
  }
  return !is_stopped_.load(memory_order_relaxed);
}

ThreadPoolContext::ThreadPoolContext(int thread_count)
    : LitheThreads{
          sizeof(LitheThreads),
          [](const LitheThreads* self, const LitheJob* job) {
            ThreadPoolContext& context = get_context(self);
            std::int32_t error_code = 0;
            return context.call_hook([&] { error_code = context.run_job(*job); }) ? error_code : -1;
          },
          [](const LitheThreads* self) { return get_context(self).poll_for_stop(); }},
      thread_count_(
          std::min(thread_count == 0 ? get_default_thread_count() : thread_count, kMaxThreads)) {
  if (thread_count < 0)
    fail("threads is {}, expected a positive count, or 0 for the default", thread_count);
}

void ThreadPoolContext::rethrow_failure() {
  if (!failure_) return;
  is_stopped_.store(false, memory_order_relaxed);
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPoolContext::reset(int thread_count) {
  thread_count_ = thread_count;
  failure_ = nullptr;
  is_stopped_.store(false, memory_order_relaxed);
}

// Only the calling thread runs the hook. Workers observe its result through `is_stopped_`.
std::int32_t ThreadPoolContext::poll_for_stop() {
  if (caller_id_ == std::thread::id() || caller_id_ == std::this_thread::get_id()) {
    call_hook([&] { on_poll(); });
  }
  return is_stopped_.load(memory_order_relaxed) ? -1 : 0;
}

std::byte* ThreadPoolContext::reserve_scratch(std::size_t size_bytes) {
  if (scratch_.view.size() < size_bytes) scratch_ = allocate(size_bytes);
  return scratch_.view.data();
}

std::int32_t ThreadPoolContext::run_job(const LitheJob& job) {
  on_job(job);
  if (job.count <= 0) return 0;
  if (job.scratch_bytes < 0 || job.scratch_bytes > kMaxExtent) {
    fail("job scratch_bytes is {}, expected 0 to {}", job.scratch_bytes, kMaxExtent);
  }
  const std::int64_t job_ns =
      std::max({job.flops / kFlopsPerNs, job.bytes / kBytesPerNs, std::int64_t{1}});
  const bool is_below_wakeup_cost = job_ns >= 2 * kMinThreadWorkNs && job_ns < 2 * kMinWakeupWorkNs;
  const int max_thread_count =
      is_below_wakeup_cost && !pool.workers[0].is_awake() ? 1 : thread_count_;
  const std::int64_t thread_count =
      std::clamp<std::int64_t>(std::min(job_ns / kMinThreadWorkNs, job.count), 1, max_thread_count);
  const std::size_t scratch_bytes =
      (job.scratch_bytes + kFalseSharingBytes - 1) / kFalseSharingBytes * kFalseSharingBytes;
  // The hardware prefetcher reads past the end of a thread's scratch memory. The gap keeps it from
  // stealing cache lines that the next thread is writing.
  const std::size_t stride_bytes = scratch_bytes + std::min(2 * scratch_bytes, kMaxScratchGapBytes);
  std::byte* memory = scratch_bytes == 0
                          ? nullptr
                          : reserve_scratch(stride_bytes * (thread_count - 1) + scratch_bytes);
  const std::int64_t min_chunk_count =
      1 + std::max((job_ns - 1) / kMaxChunkNs, (job.bytes - 1) / kMaxChunkBytes);
  if (thread_count == 1 && min_chunk_count == 1) {
    on_progress(job_ns);
    return job.task(job.closure, 0, job.count, memory);
  }

  ParallelJob parallel_job;
  parallel_job.task = job.task;
  parallel_job.closure = job.closure;
  parallel_job.count = job.count;
  parallel_job.scratch = memory;
  parallel_job.scratch_stride_bytes = stride_bytes;
  parallel_job.unit_shift = std::bit_width(static_cast<std::uint64_t>(job.count) >> 31U);
  const std::int64_t units = ((job.count - 1) >> parallel_job.unit_shift) + 1;
  const double unit_ns = static_cast<double>(job_ns) / static_cast<double>(units);
  const auto count_units_in = [&](std::int64_t duration_ns) {
    const double exact = static_cast<double>(duration_ns) / unit_ns;
    return static_cast<std::uint32_t>(std::clamp(exact, 1.0, static_cast<double>(units)));
  };
  parallel_job.max_chunk_units =
      static_cast<std::uint32_t>(std::max<std::int64_t>(units / min_chunk_count, 1));
  pool.acquire_workers(
      parallel_job, thread_count,
      std::min(std::max(thread_count_, get_default_thread_count()), kMaxThreads) - 1);
  const std::int64_t min_chunk_ns =
      std::clamp(job_ns / parallel_job.thread_count / 32, kMinChunkFloorNs, kMinChunkCeilingNs);
  parallel_job.min_chunk_units =
      parallel_job.thread_count == 1 ? parallel_job.max_chunk_units : count_units_in(min_chunk_ns);
  const unsigned job_thread_count = parallel_job.thread_count;
  const auto get_range_start = [&](unsigned index) {
    return static_cast<std::uint32_t>((units * index + job_thread_count - 1) / job_thread_count);
  };
  caller_id_ = std::this_thread::get_id();
  const unsigned start_generation = fork_generation;
  parallel_job.caller_range.reset({0, get_range_start(1)});
  for (unsigned index = 1; index < job_thread_count; ++index) {
    parallel_job.get_worker(index).post(parallel_job, index,
                                        {get_range_start(index), get_range_start(index + 1)});
  }
  parallel_job.run_chunks(0, [&](std::uint32_t length) {
    return call_hook([&] { on_progress(static_cast<std::int64_t>(length * unit_ns)); });
  });
  if (is_stopped_.load(memory_order_relaxed)) {
    for (unsigned index = 0; index < job_thread_count; ++index)
      parallel_job.get_work_range(index).reset({});
  }
  for (unsigned index = 1; index < job_thread_count; ++index) {
    parallel_job.get_worker(index).join([&] { poll_for_stop(); });
  }
  caller_id_ = {};
  // A hook may fork, and the child then lacks the workers' results.
  if (job_thread_count > 1 && fork_generation != start_generation) {
    fail("the process was forked during a parallel job, which only the parent can finish");
  }
  pool.release_workers(parallel_job);
  return parallel_job.error_code.load(memory_order_relaxed);
}

void parallel_for(int thread_count, std::size_t count,
                  const std::function<void(std::size_t)>& body) {
  struct Loop {
    const std::function<void(std::size_t)>& body;
    mutable std::atomic<std::size_t> failed_index;
    mutable std::mutex mutex;
    mutable std::exception_ptr failure;
  };
  const Loop loop{.body = body, .failed_index = count};
  const LitheTask task = [](const void* closure, std::int64_t begin, std::int64_t end, void*) {
    const Loop& loop = *static_cast<const Loop*>(closure);
    for (std::size_t i = begin; i < std::min<std::size_t>(end, loop.failed_index); ++i) {
      try {
        loop.body(i);
      } catch (...) {
        const std::scoped_lock lock(loop.mutex);
        if (i < loop.failed_index) {
          loop.failed_index = i;
          loop.failure = std::current_exception();
        }
      }
    }
    return 0;
  };
  // The declared cost makes every chunk a single work item, because item durations may vary widely.
  const auto work_item_count = static_cast<std::int64_t>(count);
  const LitheJob job{
      sizeof job, task, &loop, work_item_count, 0, work_item_count * kMaxChunkNs * kFlopsPerNs, 0};
  ThreadPoolContext context(thread_count);
  context.parallel_for(&context, &job);
  context.rethrow_failure();
  if (loop.failure) std::rethrow_exception(loop.failure);
}

}  // namespace lithe
