#include "vm/context_pool.h"

#include <array>
#include <atomic>

namespace lithe::vm {
namespace {

// Lock-free, so that a forked child cannot inherit a held lock. Each slot has its own cache line.
struct alignas(64) Slot {
  std::atomic<ExecutionContext*> context = nullptr;

  ExecutionContext* take() {
    if (context.load(std::memory_order_relaxed) == nullptr) return nullptr;
    return context.exchange(nullptr, std::memory_order_acquire);
  }

  bool try_store(ExecutionContext* idle) {
    ExecutionContext* empty = nullptr;
    return context.load(std::memory_order_relaxed) == nullptr &&
           context.compare_exchange_strong(empty, idle, std::memory_order_release);
  }
};

constinit std::array<Slot, kMaxThreads> slots;
// Searches start at the slot that this thread last used. Concurrent threads thereby settle on
// distinct slots, and each reuses memory that is still in its own cache.
constinit thread_local std::size_t last_slot_index = 0;

template <class Predicate>
bool try_each_slot(Predicate try_slot) {
  std::size_t& start = last_slot_index;
  for (std::size_t step = 0; step < slots.size(); ++step) {
    const std::size_t index = (start + step) % slots.size();
    if (!try_slot(slots[index])) continue;
    start = index;
    return true;
  }
  return false;
}

}  // namespace

PooledContext acquire_context() {
  ExecutionContext* context = nullptr;
  try_each_slot([&](Slot& slot) {
    context = slot.take();
    return context != nullptr;
  });
  return PooledContext(context != nullptr ? context : new ExecutionContext);
}

void ContextReleaser::operator()(ExecutionContext* context) const {
  if (!try_each_slot([&](Slot& slot) { return slot.try_store(context); })) delete context;
}

void free_idle_contexts() {
  for (Slot& slot : slots) delete slot.take();
}

}  // namespace lithe::vm
