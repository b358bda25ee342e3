// The allocator of one run at a time. Freed blocks are cached for later runs, so the steady state
// makes no system allocations. Memory that only one recent run needed is released when that run
// ends.
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <utility>

#include "core/base/tensor.h"
#include "vm/footprint_history.h"

namespace lithe {

class Heap {
 public:
  // One huge page fault costs about 40 small ones. Smaller blocks come from malloc.
  static constexpr std::size_t kMappedBytes = std::size_t{256} << 10U;

  // Blocks up to this size are carved from slabs, and cannot be detached.
  static constexpr std::size_t kTinyBytes = 512;

  struct RemoteFreeList;

  // A block that has been detached from its heap to back an output. Any thread may destroy it at
  // any time. It then returns to its owner's cache, if that heap still exists and is within its
  // budget.
  class DetachedBlock {
   public:
    DetachedBlock() = default;
    DetachedBlock(const DetachedBlock&) = delete;
    DetachedBlock& operator=(const DetachedBlock&) = delete;
    ~DetachedBlock();

   private:
    friend Heap;

    std::shared_ptr<RemoteFreeList> owner_;
    void* block_ = nullptr;
    unsigned size_class_ = 0;
  };

  Heap();
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  // `limit_bytes` is 0 for no limit.
  void begin_run(std::uint64_t limit_bytes) {
    limit_bytes_ = limit_bytes == 0 ? kNoLimit : limit_bytes;
    live_bytes_ = 0;
  }
  // Every block must have been freed or detached. `history` belongs to the model that ran.
  void end_run(const std::shared_ptr<FootprintHistory>& history);

  // Aligned to kAlignmentBytes, and never null.
  void* allocate(std::size_t size_bytes) {
    check_limit(size_bytes);
    const unsigned size_class = get_size_class(size_bytes);
    void* block = pop_block(size_class);
    live_bytes_ += size_bytes;
    update_sanitizer(block, size_bytes, size_class);
    return block;
  }

  void free(void* block, std::size_t size_bytes) {
    const unsigned size_class = get_size_class(size_bytes);
    free_[size_class] = new (block) FreeBlock{free_[size_class], run_, size_class};
    live_bytes_ -= size_bytes;
    update_sanitizer(block, 0, size_class);
  }

  // Transfers ownership of an allocated block to `detached`. It still counts against this run's
  // limit.
  void detach_block(void* block, std::size_t size_bytes, DetachedBlock& detached);

  // Counts memory that was allocated elsewhere against this run's limit.
  void charge(std::size_t size_bytes) {
    check_limit(size_bytes);
    live_bytes_ += size_bytes;
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
    std::uint64_t run;  // the last run that used the block
    unsigned size_class;
  };

  static constexpr std::uint64_t kNoLimit = std::numeric_limits<std::int64_t>::max();
  // Size classes are powers of two up to 2^26 bytes, so that one block serves many shapes; unused
  // pages are never touched. Above that there are four classes per power of two, so that rounding
  // rarely turns a feasible allocation into a failure.
  static constexpr unsigned kLastPowerOfTwoClass = 26;
  static constexpr unsigned kClassCount =
      kLastPowerOfTwoClass + 1 + 4 * (64 - kLastPowerOfTwoClass);

  static unsigned get_size_class(std::size_t size_bytes) {
    const std::size_t last = size_bytes < kAlignmentBytes ? kAlignmentBytes - 1 : size_bytes - 1;
    const unsigned bits = std::bit_width(last);
    if (bits <= kLastPowerOfTwoClass) return bits;
    return kLastPowerOfTwoClass + 1 + 4 * (bits - kLastPowerOfTwoClass - 1) +
           (last >> (bits - 3) & 3U);
  }

  static std::size_t get_capacity(unsigned size_class) {
    if (size_class <= kLastPowerOfTwoClass) return std::size_t{1} << size_class;
    const unsigned step = size_class - kLastPowerOfTwoClass - 1;
    return std::size_t{5 + step % 4} << (kLastPowerOfTwoClass - 2 + step / 4);
  }

  // Lets AddressSanitizer detect use after `free`, and overflow of a small block.
  static void update_sanitizer([[maybe_unused]] void* block,
                               [[maybe_unused]] std::size_t used_bytes,
                               [[maybe_unused]] unsigned size_class) {
#ifdef __SANITIZE_ADDRESS__
    if (get_capacity(size_class) >= kMappedBytes && used_bytes != get_capacity(size_class)) return;
    __asan_poison_memory_region(block, get_capacity(size_class));
    __asan_unpoison_memory_region(block, std::max(used_bytes, sizeof(FreeBlock)));
#endif
  }

  void* pop_block(unsigned size_class) {
    FreeBlock* block = free_[size_class];
    if (block == nullptr) [[unlikely]] {
      block = refill(size_class);
    }
    free_[size_class] = block->next;
    if (block->run != run_) footprint_bytes_ += get_capacity(size_class);
    return block;
  }

  void check_limit(std::size_t size_bytes) const {
    if (size_bytes > limit_bytes_ - live_bytes_) [[unlikely]] {
      fail_over_limit(size_bytes);
    }
  }

  [[noreturn]] void fail_over_limit(std::size_t size_bytes) const;
  void* allocate_from_system(std::size_t capacity);
  void unmap_page_remainder();
  void* allocate_from_slab(std::size_t capacity);
  void free_slabs();
  FreeBlock* refill(unsigned size_class);
  void drain_remote_free_list();
  // Releases cached blocks last used before `before_run`, largest first, down to `budget_bytes`.
  void trim(std::size_t budget_bytes, std::uint64_t before_run);

  std::array<FreeBlock*, kClassCount> free_{};
  std::uint64_t limit_bytes_ = kNoLimit;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t run_ = 1;
  std::size_t footprint_bytes_ = 0;  // the capacity of every block that this run has used
  std::size_t owned_bytes_ = 0;  // the capacity of all live and cached blocks, except detached ones
  // The history with the largest recurring footprint among the models that have used this heap.
  std::shared_ptr<const FootprintHistory> largest_history_;
  std::span<std::byte> page_remainder_;  // the unused part of a huge page for mid-size blocks
  FreeBlock* slabs_ = nullptr;           // newest first
  std::span<std::byte> slab_remainder_;
  std::shared_ptr<RemoteFreeList> remote_free_list_;
};

}  // namespace lithe
