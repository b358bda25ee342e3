// The number of CPUs available to this process.
#pragma once

#include <filesystem>
#include <optional>

namespace lithe {

// The minimum of the affinity mask's CPU count and the cgroup CPU quota. Cached per process.
int get_default_thread_count();

// Returns the lowest CPU quota, rounded up, of the process's cgroup (v1 or v2) and its ancestors.
// /proc and /sys are resolved relative to `root`.
std::optional<int> find_cgroup_cpu_limit(const std::filesystem::path& root);

}  // namespace lithe
