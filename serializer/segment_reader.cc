#include "serializer/segment_reader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/thread_pool.h"

namespace lithe {
namespace {

constexpr std::size_t kHugePageBytes = 2 << 20;

// Faulting in 4 KiB pages costs as much as decoding into them. In a virtual machine one huge page
// fault costs about 40 small ones, so a huge page is profitable once 1/8 of it is used.
std::size_t get_huge_page_bytes(std::size_t size_bytes) {
  return (size_bytes + kHugePageBytes * 7 / 8) / kHugePageBytes * kHugePageBytes;
}

Allocation allocate_for_decoding(std::size_t size_bytes) {
  const std::size_t huge_bytes = get_huge_page_bytes(size_bytes);
  if (huge_bytes == 0) return allocate(size_bytes);
  const std::size_t used_bytes = std::max(size_bytes, huge_bytes);
  const std::size_t mapped_bytes = used_bytes + kHugePageBytes;
  void* start =
      mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("cannot be loaded: out of memory for {} bytes", size_bytes);
  std::shared_ptr<void> owner(start, [=](void* memory) { munmap(memory, mapped_bytes); });
  std::size_t space = mapped_bytes;
  std::align(kHugePageBytes, used_bytes, start, space);
  madvise(start, huge_bytes, MADV_HUGEPAGE);
  // Threads that fault on the same huge page each zero a copy of it, so the first page, which they
  // would all race for, is faulted in here.
  *static_cast<volatile char*>(start) = 0;
  return {std::move(owner), {static_cast<std::byte*>(start), size_bytes}};
}

// Releases the unused part of the last huge page, which a small model would otherwise keep.
void release_padding(std::span<std::byte> decoded) {
  const std::size_t huge_bytes = get_huge_page_bytes(decoded.size());
  if (huge_bytes == 0) return;
  // Existing huge pages stay. This stops khugepaged from refilling the ranges that are released.
  madvise(decoded.data(), huge_bytes, MADV_NOHUGEPAGE);
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  const std::size_t used_bytes = (decoded.size() + page_bytes - 1) / page_bytes * page_bytes;
  if (used_bytes < huge_bytes)
    madvise(decoded.data() + used_bytes, huge_bytes - used_bytes, MADV_DONTNEED);
}

class DecodingContext : public ThreadPoolContext {
 public:
  using ThreadPoolContext::ThreadPoolContext;

 private:
  std::byte* reserve_scratch(std::size_t size_bytes) override {
    memory_ = allocate_for_decoding(size_bytes);
    return memory_.view.data();
  }

  Allocation memory_;
};

}  // namespace

StoredBytes::StoredBytes(const ArtifactSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) {
    path_ = *path;
    file_.emplace(path_);
  } else {
    memory_ = std::get<std::span<const std::byte>>(source);
  }
}

std::uint64_t StoredBytes::size_bytes() const {
  return file_ ? file_->size_bytes() : memory_.size();
}

void StoredBytes::read(std::uint64_t offset, std::span<std::byte> destination) const {
  if (file_) return file_->read(offset, destination);
  std::ranges::copy(memory_.subspan(offset, destination.size()), destination.begin());
}

void verify_bytes(std::span<const std::byte> bytes, std::uint64_t file_offset,
                  std::uint64_t checksum, const Digest& digest, Check check) {
  const bool is_digest_mismatch = check != Check::kChecksum && striped_sha256(bytes) != digest;
  if ((is_digest_mismatch || check != Check::kDigest) && xxh3(bytes) != checksum) {
    fail("is corrupted: checksum mismatch in bytes {} to {}", file_offset,
         file_offset + bytes.size());
  }
  if (is_digest_mismatch) {
    fail("was tampered with: digest mismatch in bytes {} to {}", file_offset,
         file_offset + bytes.size());
  }
}

void SegmentReader::add_tasks(const Segment& segment, Action action, std::byte* destination) {
  std::uint64_t file_offset = segment.file_offset;
  for (const Chunk& chunk : segment.chunks) {
    tasks_.push_back({&chunk, action, file_offset, destination});
    file_offset += chunk.stored_bytes;
    const std::size_t decoded_bytes = chunk.decoded_bytes;
    if (destination != nullptr) destination += decoded_bytes;
    total_bytes_ += decoded_bytes;
    stored_bytes_ = std::max<std::size_t>(stored_bytes_, chunk.stored_bytes);
    if (chunk.codec > Codec::kZstd) planes_bytes_ = std::max(planes_bytes_, decoded_bytes);
    if (action == Action::kDecodeAndDiscard)
      discarded_bytes_ = std::max(discarded_bytes_, decoded_bytes);
  }
}

Bytes SegmentReader::decode(const Segment& segment) {
  const Allocation& memory =
      destinations_.emplace_back(allocate_for_decoding(segment.decoded_bytes()));
  add_tasks(segment, Action::kDecode, memory.view.data());
  return memory.share();
}

void SegmentReader::verify_mapped(const Segment& segment, std::span<const std::byte> mapping) {
  mapping_ = mapping;
  add_tasks(segment, Action::kVerifyMapped, nullptr);
}

void SegmentReader::decode_and_discard(const Segment& segment) {
  add_tasks(segment, Action::kDecodeAndDiscard, nullptr);
}

void SegmentReader::verify_only(const Segment& segment) {
  add_tasks(segment, Action::kVerifyOnly, nullptr);
}

void SegmentReader::run_task(const Task& task, Workspace& workspace) const {
  const Chunk& chunk = *task.chunk;
  const auto check = [&](std::span<const std::byte> bytes) {
    verify_bytes(bytes, task.file_offset, chunk.checksum, chunk.digest, check_);
  };
  if (task.action == Action::kVerifyMapped) {
    return check(mapping_.subspan(task.file_offset, chunk.stored_bytes));
  }
  const std::span decoded(
      task.action == Action::kDecode ? task.destination : workspace.discarded.data(),
      chunk.decoded_bytes);
  const bool in_place = chunk.codec == Codec::kRaw && chunk.stored_bytes == chunk.decoded_bytes &&
                        task.action == Action::kDecode;
  const std::span stored = in_place ? decoded : workspace.stored.first(chunk.stored_bytes);
  source_.read(task.file_offset, stored);
  check(stored);
  if (task.action != Action::kVerifyOnly) workspace.decoder.decode(chunk.codec, stored, decoded);
}

void SegmentReader::run_range(std::int64_t begin, std::int64_t end, std::byte* scratch) const {
  Workspace workspace{.decoder = ChunkDecoder({scratch, planes_bytes_}),
                      .discarded = {scratch + planes_bytes_, discarded_bytes_},
                      .stored = {scratch + planes_bytes_ + discarded_bytes_, stored_bytes_}};
  for (std::int64_t i = begin; i < end && !failed_; ++i) run_task(tasks_[i], workspace);
}

// The pool assigns each thread a contiguous range of chunks, so threads fault in disjoint pages.
void SegmentReader::finish(int threads) {
  // At this cost a range is at most 8 MB, which amortizes the creation of its zstd context.
  constexpr std::int64_t kFlopsPerByte = 4;
  // Creating a thread takes about as long as reading this many bytes.
  constexpr std::uint64_t kMinParallelBytes = 512 << 10;
  const LitheTask task = [](const void* self, std::int64_t begin, std::int64_t end, void* scratch) {
    const auto& reader = *static_cast<const SegmentReader*>(self);
    try {
      reader.run_range(begin, end, static_cast<std::byte*>(scratch));
    } catch (...) {
      if (!reader.failed_.exchange(true)) reader.failure_ = std::current_exception();
    }
    return 0;
  };
  const LitheJob job{
      .size = sizeof job,
      .task = task,
      .closure = this,
      .count = std::ssize(tasks_),
      .scratch_bytes = static_cast<std::int64_t>(planes_bytes_ + discarded_bytes_ + stored_bytes_),
      .flops = static_cast<std::int64_t>(total_bytes_) * kFlopsPerByte};
  DecodingContext context(total_bytes_ < kMinParallelBytes ? 1 : threads);
  context.parallel_for(&context, &job);
  context.rethrow_failure();
  if (failure_) std::rethrow_exception(failure_);
  for (const Allocation& destination : destinations_) release_padding(destination.view);
}

}  // namespace lithe
