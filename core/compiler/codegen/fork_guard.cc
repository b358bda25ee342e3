#include "core/compiler/codegen/fork_guard.h"

#include <pthread.h>

namespace lithe::codegen {
namespace {

// With the default preference, overlapping guards would delay fork() indefinitely.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit pthread_rwlock_t fork_lock = kUnlocked;

[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork([] { pthread_rwlock_wrlock(&fork_lock); },
                 [] { pthread_rwlock_unlock(&fork_lock); }, [] { fork_lock = kUnlocked; });
}

}  // namespace

ForkGuard::ForkGuard() { pthread_rwlock_rdlock(&fork_lock); }

ForkGuard::~ForkGuard() { pthread_rwlock_unlock(&fork_lock); }

}  // namespace lithe::codegen
