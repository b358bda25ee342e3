#include "core/base/source_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <memory>
#include <thread>

#include "core/base/error.h"
#include "core/base/thread_pool.h"

namespace lithe {
namespace {

constexpr std::size_t kHugePageBytes = 2 << 20;
constexpr std::size_t kChunkBytes = 4 * kHugePageBytes;

std::chrono::nanoseconds to_duration(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// The ctime also reveals a writer that restores the mtime, but an unlink changes it too.
bool is_same_version(const struct stat& before, const struct stat& after) {
  return before.st_dev == after.st_dev && before.st_ino == after.st_ino &&
         before.st_size == after.st_size &&
         to_duration(before.st_mtim) == to_duration(after.st_mtim) &&
         (to_duration(before.st_ctim) == to_duration(after.st_ctim) ||
          before.st_nlink != after.st_nlink);
}

[[noreturn]] void fail_modified(const std::filesystem::path& path) {
  fail("'{}' was modified while it was being read", path.native());
}

// Returns once every later write to the file will change the timestamps in `status`.
void wait_for_pending_writes(int descriptor, const struct stat& status) {
  // Timestamps come from the coarse clock, so writes within one of its ticks may share one.
  timespec tick{};
  timespec now{};
  clock_getres(CLOCK_REALTIME_COARSE, &tick);
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  if (std::chrono::abs(to_duration(now) - to_duration(status.st_ctim)) < to_duration(tick)) {
    std::this_thread::sleep_for(to_duration(tick));
  }
  // write() sets the timestamps before it copies, and holds the inode lock until it has finished.
  // SEEK_DATA acquires that lock, which read() on ext4 and tmpfs does not.
  lseek(descriptor, 0, SEEK_DATA);
  lseek(descriptor, 0, SEEK_SET);
}

// With 4 kB pages, the page faults of a large read cost more than its copy.
Allocation allocate_huge_pages(std::size_t size_bytes) {
  Allocation allocation = allocate(size_bytes);
  void* start = allocation.view.data();
  if (std::align(kHugePageBytes, kHugePageBytes, start, size_bytes) != nullptr) {
    madvise(start, size_bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  }
  return allocation;
}

}  // namespace

void check_is_current(const FileVersion& version) {
  struct stat status{};
  if (stat(version.path.c_str(), &status) != 0 || !is_same_version(version.status, status)) {
    fail_modified(version.path);
  }
}

SourceFile::SourceFile(const std::filesystem::path& path) : file_(path), version_{path} {
  if (fstat(descriptor(), &version_.status) != 0) fail_with_errno("read", path);
  wait_for_pending_writes(descriptor(), version_.status);
}

std::vector<Bytes> SourceFile::read(std::span<const FileRange> ranges) const {
  struct Chunk {
    std::uint64_t offset;
    std::span<std::byte> destination;
  };
  std::vector<Bytes> results;
  std::vector<Chunk> chunks;
  for (const FileRange& range : ranges) {
    const Allocation allocation = allocate_huge_pages(range.size_bytes);
    results.push_back(allocation.share());
    for (std::size_t start = 0; start < range.size_bytes; start += kChunkBytes) {
      const std::size_t chunk_bytes = std::min(kChunkBytes, range.size_bytes - start);
      chunks.push_back({range.offset + start, allocation.view.subspan(start, chunk_bytes)});
    }
  }
  try {
    parallel_for(size_bytes() > kChunkBytes ? 0 : 1, chunks.size(),
                 [&](std::size_t i) { file_.read(chunks[i].offset, chunks[i].destination); });
  } catch (const Error&) {
    check_unmodified();  // the cause of a short read
    throw;
  }
  check_unmodified();
  return results;
}

Bytes SourceFile::read_prefix(std::size_t max_bytes) const {
  const FileRange prefix{.size_bytes = std::min(max_bytes, size_bytes())};
  return read({&prefix, 1})[0];
}

void SourceFile::check_unmodified() const {
  struct stat status{};
  if (fstat(descriptor(), &status) != 0 || !is_same_version(version_.status, status)) {
    fail_modified(version_.path);
  }
}

}  // namespace lithe
