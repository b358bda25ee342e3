#include "vm/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "vm/limit_error.h"

namespace lithe {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;
constexpr std::size_t kFirstSlabBytes = 32 << 10;
// Releasing less than this would not be worth the page faults of reallocating it.
constexpr std::size_t kMinCacheBytes = std::size_t{32} << 20U;
// Varying shapes populate every size class below the largest, which doubles the footprint. The
// third multiple is headroom.
constexpr std::size_t kCachedFootprintMultiple = 3;
static_assert(kCachedFootprintMultiple * FootprintHistory::kUntrackedBytes <= kMinCacheBytes);

std::byte* map_huge_pages(std::size_t capacity) {
  // Huge pages require aligned addresses, so this maps one extra page and unmaps the excess.
  void* mapping = mmap(nullptr, capacity + kHugePageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t padding_bytes = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePageBytes;
  std::byte* block = static_cast<std::byte*>(mapping) + padding_bytes;
  if (padding_bytes != 0) munmap(mapping, padding_bytes);
  munmap(block + capacity, kHugePageBytes - padding_bytes);
  madvise(block, capacity, MADV_HUGEPAGE);
  return block;
}

void free_to_system(void* block, std::size_t capacity) {
  if (capacity < Heap::kMappedBytes) {
    std::free(block);
  } else {
    munmap(block, capacity);
  }
}

}  // namespace

// Detached blocks that other threads have freed. Lock-free, so that a forked child cannot inherit a
// held lock.
struct Heap::RemoteFreeList {
  std::atomic<FreeBlock*> first = nullptr;
  std::atomic<std::int64_t> budget_bytes = 0;

  ~RemoteFreeList() {
    for (FreeBlock* block = first; block != nullptr;) {
      const FreeBlock header = *block;
      free_to_system(std::exchange(block, header.next), get_capacity(header.size_class));
    }
  }
};

Heap::DetachedBlock::~DetachedBlock() {
  if (block_ == nullptr) return;
  const auto capacity = static_cast<std::int64_t>(get_capacity(size_class_));
  std::int64_t budget = owner_->budget_bytes.load(std::memory_order_relaxed);
  do {
    if (budget < capacity) {
      free_to_system(block_, capacity);
      return;
    }
  } while (!owner_->budget_bytes.compare_exchange_weak(budget, budget - capacity));
  auto* block = new (block_) FreeBlock{owner_->first, 0, size_class_};
  while (!owner_->first.compare_exchange_weak(block->next, block)) {
  }
}

Heap::Heap() : remote_free_list_(std::make_shared<RemoteFreeList>()) {}

Heap::~Heap() {
  remote_free_list_->budget_bytes = 0;
  free_slabs();
  drain_remote_free_list();
  trim(0, run_ + 1);
  unmap_page_remainder();
}

void Heap::end_run(const std::shared_ptr<FootprintHistory>& history) {
  if (slabs_ != nullptr && slabs_->next != nullptr) free_slabs();
  history->record(footprint_bytes_);
  if (!largest_history_ || history->recurring_bytes() > largest_history_->recurring_bytes()) {
    largest_history_ = history;
  }
  drain_remote_free_list();
  const std::size_t budget_bytes =
      std::max(kMinCacheBytes, kCachedFootprintMultiple * largest_history_->recurring_bytes());
  if (owned_bytes_ > budget_bytes) {
    trim(budget_bytes, run_);
    trim(budget_bytes, run_ + 1);
  }
  remote_free_list_->budget_bytes.store(budget_bytes - owned_bytes_, std::memory_order_relaxed);
  footprint_bytes_ = 0;
  ++run_;
}

void Heap::detach_block(void* block, std::size_t size_bytes, DetachedBlock& detached) {
  detached.owner_ = remote_free_list_;
  detached.block_ = block;
  detached.size_class_ = get_size_class(size_bytes);
  owned_bytes_ -= get_capacity(detached.size_class_);
}

void Heap::fail_over_limit(std::size_t size_bytes) const {
  throw LimitError(
      LITHE_OUT_OF_MEMORY,
      fmt::format("allocating {} bytes with {} in use exceeds the memory limit of {} bytes",
                  size_bytes, live_bytes_, limit_bytes_));
}

void* Heap::allocate_from_system(std::size_t capacity) {
  if (capacity < kMappedBytes) return std::aligned_alloc(kAlignmentBytes, capacity);
  if (capacity >= kHugePageBytes) return map_huge_pages(capacity);
  if (page_remainder_.size() < capacity) {
    std::byte* page = map_huge_pages(kHugePageBytes);
    if (page == nullptr) return nullptr;
    unmap_page_remainder();
    page_remainder_ = {page, kHugePageBytes};
  }
  return std::exchange(page_remainder_, page_remainder_.subspan(capacity)).data();
}

void Heap::unmap_page_remainder() {
  if (!page_remainder_.empty()) munmap(page_remainder_.data(), page_remainder_.size());
}

// Slabs are heap blocks. Each is twice the size of the previous one, up to a huge page.
void* Heap::allocate_from_slab(std::size_t capacity) {
  if (slab_remainder_.size() < capacity) {
    const std::size_t slab_bytes =
        slabs_ == nullptr ? kFirstSlabBytes
                          : std::min(2 * get_capacity(slabs_->size_class), kHugePageBytes);
    const unsigned size_class = get_size_class(slab_bytes);
    auto* slab = static_cast<std::byte*>(pop_block(size_class));
    update_sanitizer(slab, slab_bytes, size_class);
    slabs_ = new (slab) FreeBlock{slabs_, run_, size_class};
    slab_remainder_ = std::span(slab, slab_bytes).subspan(kAlignmentBytes);
  }
  return std::exchange(slab_remainder_, slab_remainder_.subspan(capacity)).data();
}

// Must be called between runs, when every tiny block is free.
void Heap::free_slabs() {
  std::fill_n(free_.begin(), get_size_class(kTinyBytes) + 1, nullptr);
  slab_remainder_ = {};
  while (slabs_ != nullptr) {
    FreeBlock* slab = std::exchange(slabs_, slabs_->next);
    update_sanitizer(slab, get_capacity(slab->size_class), slab->size_class);
    slab->next = std::exchange(free_[slab->size_class], slab);
  }
}

Heap::FreeBlock* Heap::refill(unsigned size_class) {
  const std::size_t capacity = get_capacity(size_class);
  if (capacity <= kTinyBytes)
    return new (allocate_from_slab(capacity)) FreeBlock{nullptr, run_, size_class};
  drain_remote_free_list();
  if (free_[size_class] != nullptr) return free_[size_class];
  void* block = allocate_from_system(capacity);
  if (block == nullptr) {
    trim(0, run_ + 1);
    block = allocate_from_system(capacity);
  }
  if (block == nullptr) {
    throw LimitError(LITHE_OUT_OF_MEMORY,
                     fmt::format("out of memory: cannot allocate {} bytes", capacity));
  }
  owned_bytes_ += capacity;
  return new (block) FreeBlock{nullptr, 0, size_class};
}

void Heap::drain_remote_free_list() {
  if (remote_free_list_->first.load(std::memory_order_relaxed) == nullptr) return;
  for (FreeBlock* block = remote_free_list_->first.exchange(nullptr); block != nullptr;) {
    FreeBlock*& list = free_[block->size_class];
    owned_bytes_ += get_capacity(block->size_class);
    FreeBlock* next = std::exchange(block->next, list);
    list = std::exchange(block, next);
  }
}

void Heap::trim(std::size_t budget_bytes, std::uint64_t before_run) {
  std::size_t small_bytes = 0;
  for (unsigned size_class = kClassCount;
       owned_bytes_ > budget_bytes && --size_class > get_size_class(kTinyBytes);) {
    for (FreeBlock** link = &free_[size_class]; *link != nullptr && owned_bytes_ > budget_bytes;) {
      if ((*link)->run >= before_run) {
        link = &(*link)->next;
        continue;
      }
      const std::size_t capacity = get_capacity(size_class);
      free_to_system(std::exchange(*link, (*link)->next), capacity);
      owned_bytes_ -= capacity;
      if (capacity < kMappedBytes) small_bytes += capacity;
    }
  }
  // `free` alone leaves pages in the middle of glibc's heap resident.
  if (small_bytes > kMinCacheBytes) malloc_trim(0);
}

}  // namespace lithe
