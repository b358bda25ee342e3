#include "core/plugin_host/loader_lock.h"

#include <pthread.h>

#include <memory>

namespace lithe {
namespace {

constinit std::recursive_mutex loader_mutex;

// The child's thread has a new id, so it cannot unlock the mutex, and reinitializes it instead.
[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork([] { loader_mutex.lock(); }, [] { loader_mutex.unlock(); },
                 [] { std::construct_at(&loader_mutex); });
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock_loader() { return std::unique_lock(loader_mutex); }

}  // namespace lithe
