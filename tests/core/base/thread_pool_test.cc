// The thread pool, and the default number of threads.
#include "core/base/thread_pool.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <latch>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "core/base/error.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;
using Body = std::function<std::int32_t(std::int64_t begin, std::int64_t end, void* scratch)>;

constexpr std::int64_t kLargeFlopCount = 1'000'000'000;

std::int32_t run_job(int thread_count, std::int64_t count, std::int64_t flops, const Body& body) {
  const LitheTask task = [](const void* closure, std::int64_t begin, std::int64_t end,
                            void* scratch) {
    return (*static_cast<const Body*>(closure))(begin, end, scratch);
  };
  const LitheJob job{sizeof job, task, &body, count, 100, flops, 0};
  ThreadPoolContext context(thread_count);
  return context.parallel_for(&context, &job);
}

// Blocks until `thread_count` threads run the job concurrently. Returns each thread's scratch
// pointer.
std::map<std::thread::id, void*> run_barrier_job(int thread_count) {
  std::latch barrier(thread_count);
  std::vector<std::pair<std::thread::id, void*>> seen(thread_count);
  run_job(thread_count, thread_count, kLargeFlopCount,
          [&](std::int64_t begin, std::int64_t, void* scratch) {
            seen[begin] = {std::this_thread::get_id(), scratch};
            barrier.arrive_and_wait();
            return 0;
          });
  return {seen.begin(), seen.end()};
}

std::vector<char> read_worker_states() {
  std::vector<char> states;
  for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    char state = 0;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(lithe-worker)") states.push_back(state);
  }
  return states;
}

int run_in_child(const std::function<bool()>& succeeds) {
  const pid_t child = fork();
  if (child == 0) _exit(succeeds() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(ThreadPoolContext, RunsEveryItemOnceForConcurrentCallers) {
  const auto run_sweep = [](int thread_count) {
    for (const std::int64_t count : {0, 1, 2, 7, 64, 1001}) {
      for (std::int64_t flops = 1; flops <= kLargeFlopCount * 1000; flops *= 10) {
        std::vector<int> visits(count);
        run_job(thread_count, count, flops, [&](std::int64_t begin, std::int64_t end, void*) {
          for (std::int64_t i = begin; i < end; ++i) ++visits[i];
          return 0;
        });
        ASSERT_EQ(visits, std::vector(count, 1));
      }
    }
  };
  const std::array callers{std::jthread(run_sweep, 1), std::jthread(run_sweep, 2),
                           std::jthread(run_sweep, 3), std::jthread(run_sweep, 5)};
}

TEST(ThreadPoolContext, SupportsWorkItemCountAbove32Bits) {
  const std::int64_t count = (std::int64_t{1} << 40) + 3;
  std::atomic<std::int64_t> total = 0;
  run_job(3, count, kLargeFlopCount,
          [&](std::int64_t begin, std::int64_t end, void*) { return total += end - begin, 0; });
  EXPECT_EQ(total, count);
}

TEST(ThreadPoolContext, RunsCheapJobAsOneChunkOnCaller) {
  std::vector<std::thread::id> calls;
  run_job(4, 1000, 1000, [&](auto...) { return calls.push_back(std::this_thread::get_id()), 0; });
  EXPECT_THAT(calls, testing::ElementsAre(std::this_thread::get_id()));
}

TEST(ThreadPoolContext, SplitsAMemoryBoundJobOnOneThread) {
  int chunk_count = 0;
  const LitheTask task = [](const void* closure, std::int64_t, std::int64_t, void*) {
    return ++*const_cast<int*>(static_cast<const int*>(closure)), 0;
  };
  const LitheJob job{.size = sizeof job,
                     .task = task,
                     .closure = &chunk_count,
                     .count = 1000,
                     .bytes = 80'000'000};
  ThreadPoolContext context(1);
  EXPECT_EQ(context.parallel_for(&context, &job), 0);
  EXPECT_EQ(chunk_count, 10);
}

TEST(ThreadPoolContext, ReturnsLargestErrorCode) {
  EXPECT_EQ(run_job(3, 9, kLargeFlopCount * 100,
                    [](std::int64_t begin, auto...) { return static_cast<int>(begin * 5 % 9); }),
            8);
}

TEST(ThreadPoolContext, ScratchIsAlignedAndPrivateToEachThread) {
  std::set<std::uintptr_t> addresses;
  for (const auto& [thread, scratch] : run_barrier_job(4))
    addresses.insert(reinterpret_cast<std::uintptr_t>(scratch));
  ASSERT_EQ(addresses.size(), 4);
  std::uintptr_t end = 0;
  for (const std::uintptr_t address : addresses) {
    EXPECT_EQ(address % kAlignmentBytes, 0);
    EXPECT_GE(address, std::exchange(end, address + 100));
  }
}

TEST(Pool, IdleWorkersSleepAndAreReused) {
  // A worker sets its thread name when it first runs, so the barrier includes every worker:
  // kWorkerCount exceeds the count that any other test starts.
  constexpr int kWorkerCount = 8;
  const std::vector asleep(kWorkerCount, 'S');
  EXPECT_EQ(run_barrier_job(kWorkerCount + 1).size(), kWorkerCount + 1);
  for (int i = 0; i < 6000 && read_worker_states() != asleep; ++i) usleep(10'000);
  EXPECT_EQ(read_worker_states(), asleep);
  EXPECT_EQ(run_barrier_job(kWorkerCount + 1).size(), kWorkerCount + 1);
  EXPECT_EQ(read_worker_states().size(), kWorkerCount);
}

TEST(Pool, IsNotStartedForAJobOfAFewMicroseconds) {
  const auto runs_as_one_chunk = [] {
    std::atomic<int> calls = 0;
    run_job(4, 1000, 400'000, [&](auto...) { return ++calls, 0; });
    return calls == 1;
  };
  EXPECT_EQ(run_in_child(runs_as_one_chunk), 0);
}

TEST(Pool, RestartsInForkedChild) {
  run_barrier_job(3);
  EXPECT_EQ(run_in_child([] { return run_barrier_job(3).size() == 3; }), 0);
}

TEST(ThreadPoolContext, AWaitingCallerStopsAWorkersLongTask) {
  struct StoppingContext : ThreadPoolContext {
    using ThreadPoolContext::ThreadPoolContext;
    void on_poll() override { fail("stopped"); }
    std::thread::id caller_id = std::this_thread::get_id();
    mutable std::latch barrier{2};
  };
  // The caller's task returns at once, and the worker's only after `poll` reports the stop.
  const LitheTask task = [](const void* closure, std::int64_t, std::int64_t, void*) {
    const auto& context = *static_cast<const StoppingContext*>(closure);
    context.barrier.arrive_and_wait();
    while (std::this_thread::get_id() != context.caller_id && context.poll(&context) == 0) {
      std::this_thread::yield();
    }
    return 0;
  };
  StoppingContext context(2);
  const LitheJob job{sizeof job, task, &context, 2, 0, kLargeFlopCount, 0};
  EXPECT_LT(context.parallel_for(&context, &job), 0);
  EXPECT_THAT([&] { context.rethrow_failure(); },
              testing::ThrowsMessage<Error>(testing::StrEq("stopped")));
}

TEST(Pool, AJobFailsInAChildForkedByItsOwnHook) {
  struct ForkingContext : ThreadPoolContext {
    using ThreadPoolContext::ThreadPoolContext;
    void on_progress(std::int64_t /*estimated_ns*/) override {
      if (child < 0) child = fork();
      has_forked = true;
    }
    pid_t child = -1;
    std::atomic<bool> has_forked = false;
  };
  // The worker cannot finish all the work before the caller's first chunk.
  const LitheTask task = [](const void* closure, std::int64_t, std::int64_t, void*) {
    while (!static_cast<const ForkingContext*>(closure)->has_forked) std::this_thread::yield();
    return 0;
  };
  ForkingContext context(2);
  const LitheJob job{sizeof job, task, &context, 8, 0, kLargeFlopCount, 0};
  const std::int32_t result = context.parallel_for(&context, &job);
  if (context.child == 0) _exit(result < 0 ? 0 : 1);
  int status = -1;
  waitpid(context.child, &status, 0);
  EXPECT_EQ(result, 0);
  EXPECT_EQ(status, 0);
}

TEST(ParallelFor, ThrowsTheFirstFailure) {
  const auto body = [](std::size_t i) {
    if (i % 10 == 7) fail("item {}", i);
  };
  EXPECT_THAT([&] { parallel_for(4, 100, body); },
              testing::ThrowsMessage<Error>(testing::StrEq("item 7")));
}

TEST(DefaultThreadCount, FollowsAffinity) {
  EXPECT_GE(get_default_thread_count(), 1);
  const auto is_one_when_pinned = [] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && get_default_thread_count() == 1;
  };
  EXPECT_EQ(run_in_child(is_one_when_pinned), 0);
}

TEST(DefaultThreadCount, ReadsBothVersionsOfCgroups) {
  const auto find_limit = [](const std::string& memberships,
                             const std::map<std::string, std::string>& files) {
    const fs::path root =
        fs::path(testing::TempDir()) / ("lithe-cgroups-" + std::to_string(getpid()));
    const auto write = [](const fs::path& path, const std::string& text) {
      fs::create_directories(path.parent_path());
      std::ofstream(path) << text << '\n';
    };
    write(root / "proc/self/cgroup", memberships);
    for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
    const std::optional<int> cpus = find_cgroup_cpu_limit(root);
    fs::remove_all(root);
    return cpus;
  };
  EXPECT_EQ(find_limit("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(find_limit("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(
      find_limit("0::/a/b", {{"a/cpu.max", "50000 100000"}, {"a/b/cpu.max", "800000 100000"}}), 1);
  EXPECT_EQ(find_limit("4:cpuset:/x\n3:cpu,cpuacct:/docker/1\n0::/",
                       {{"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            2);
  EXPECT_EQ(
      find_limit("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      std::nullopt);
}

}  // namespace
}  // namespace lithe
