#include "core/base/cpu_quota.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <string>

namespace lithe {
namespace {

namespace fs = std::filesystem;

constinit std::atomic<int> cached_thread_count = 0;

// Pre-fork servers set each child's affinity after the fork, so the cache is reset in the child.
[[gnu::constructor]] void register_fork_handler() {
  pthread_atfork(nullptr, nullptr, [] { cached_thread_count = 0; });
}

std::optional<int> read_quota(const fs::path& group) {
  // An unlimited quota is "max" in cgroup v2, which parses as 0, and -1 in v1.
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  std::ifstream(group / "cpu.max") >> quota_us >> period_us;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota_us;
  if (quota_us <= 0) return std::nullopt;
  std::ifstream(group / "cpu.cfs_period_us") >> period_us;
  if (period_us <= 0) return std::nullopt;
  return static_cast<int>((quota_us + period_us - 1) / period_us);
}

int count_affinity_cpus() {
  std::array<cpu_set_t, 8> mask{};  // the kernel's own limit is 8,192 CPUs
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

}  // namespace

std::optional<int> find_cgroup_cpu_limit(const fs::path& root) {
  std::optional<int> limit;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. CONTROLLERS is empty in cgroup v2.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool has_cpu = ("," + controllers + ",").contains(",cpu,");
    if (!controllers.empty() && !has_cpu) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (has_cpu ? "cpu" : "");
    // In a container the path may be the host's, and only the mount's top level exists.
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<int> quota = read_quota(mount / group);
      if (quota && (!limit || quota < limit)) limit = quota;
      if (group.empty()) break;
    }
  }
  return limit;
}

int get_default_thread_count() {
  int count = cached_thread_count.load(std::memory_order_relaxed);
  if (count == 0) {
    count = count_affinity_cpus();
    count = std::min(count, find_cgroup_cpu_limit("/").value_or(count));
    cached_thread_count.store(count, std::memory_order_relaxed);
  }
  return count;
}

}  // namespace lithe
