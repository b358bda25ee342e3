// Mutual exclusion between fork() and the dynamic loader.
#pragma once

#include <mutex>

namespace lithe {

// Hold the result around dlopen and dlclose. fork() waits for it, because glibc does not: a child
// forked during either call inherits a half-updated link map, and its next dlopen aborts or blocks.
// The mutex is recursive, since a library's constructors and destructors may load models.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_loader();

}  // namespace lithe
