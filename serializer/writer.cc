#include "serializer/writer.h"

#include <algorithm>
#include <list>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/thread_pool.h"
#include "serializer/chunk_encoder.h"
#include "serializer/header.h"
#include "serializer/program.h"
#include "serializer/reader.h"

namespace lithe {
namespace {

using Sink = std::function<void(std::uint64_t offset, std::span<const std::byte>)>;

// At this size a chunk's stored bytes, planes and decoded bytes fit in L2 together. Code uses
// kMaxChunkBytes, since its match distances are long.
constexpr std::size_t kWeightChunkBytes = 256 << 10;
// Bounds the number of encoded chunks buffered in memory.
constexpr std::size_t kBatchChunks = 128;
// Level 19 compresses about 3 MB/s, and level 7 about 60 MB/s.
constexpr int kHighZstdLevel = 19;
constexpr int kFastZstdLevel = 7;
constexpr std::uint64_t kMaxHighLevelBytes = 4 << 20;

// The input of one chunk.
struct ChunkSource {
  Segment* segment;
  std::span<const std::byte> bytes;
  std::size_t padded_bytes;
  std::size_t element_bytes;
  int search_level;
};

std::vector<ChunkSource> split_weights(const WeightLayout& layout, Segment& segment) {
  std::uint64_t total_bytes = 0;
  for (const WeightGroup& group : layout.groups) total_bytes += group.data.view.size();
  const int level = total_bytes <= kMaxHighLevelBytes ? kHighZstdLevel : kFastZstdLevel;
  std::vector<ChunkSource> sources;
  for (const WeightGroup& group : layout.groups) {
    for (std::span<const std::byte> remaining = group.data.view; !remaining.empty();) {
      // A short remainder joins the last chunk.
      const std::size_t size =
          remaining.size() < kWeightChunkBytes * 5 / 4 ? remaining.size() : kWeightChunkBytes;
      sources.push_back({&segment, remaining.first(size), round_up_to_alignment(size),
                         group.element_bytes, level});
      remaining = remaining.subspan(size);
    }
  }
  return sources;
}

void split_image(std::span<const std::byte> image, Segment& segment,
                 std::vector<ChunkSource>& sources) {
  while (!image.empty()) {
    const std::size_t size = std::min(image.size(), kMaxChunkBytes);
    sources.push_back({&segment, image.first(size), size, 1, kHighZstdLevel});
    image = image.subspan(size);
  }
}

struct StoredChunk {
  Chunk chunk;
  std::vector<std::byte> bytes;
};

StoredChunk encode_chunk(const ChunkSource& source, Compression compression) {
  EncodedChunk encoded{Codec::kRaw, {source.bytes.begin(), source.bytes.end()}};
  encoded.stored.resize(source.padded_bytes);
  if (compression == Compression::kZstd) {
    encoded = ChunkEncoder(source.search_level).encode(encoded.stored, source.element_bytes);
  }
  return {{xxh3(encoded.stored), striped_sha256(encoded.stored),
           static_cast<std::uint32_t>(encoded.stored.size()),
           static_cast<std::uint32_t>(source.padded_bytes), encoded.codec},
          std::move(encoded.stored)};
}

// Returns the file offset past the last chunk.
std::uint64_t write_chunks(std::span<const ChunkSource> sources, const WriteOptions& options,
                           const Sink& sink) {
  std::uint64_t end = sizeof(Header);
  for (std::size_t done = 0; done < sources.size();) {
    std::vector<StoredChunk> batch(std::min(kBatchChunks, sources.size() - done));
    parallel_for(0, batch.size(), [&](std::size_t i) {
      batch[i] = encode_chunk(sources[done + i], options.compression);
    });
    for (const StoredChunk& stored : batch) {
      Segment& segment = *sources[done++].segment;
      if (segment.chunks.empty()) segment.file_offset = end;
      segment.chunks.push_back(stored.chunk);
      sink(end, stored.bytes);
      end += stored.bytes.size();
    }
    if (options.on_progress) options.on_progress(done, sources.size());
  }
  return end;
}

// The program and then the header are written last, since both depend on the chunks' hashes.
void write_to(const Executable& executable, const WriteOptions& options, const Sink& sink) {
  const WeightLayout layout = lay_out_weights(executable);
  Segments segments{{.file_offset = sizeof(Header)},
                    std::vector<Segment>(executable.kernel_libraries.size()),
                    std::vector<Segment>(executable.plugins.size())};
  std::vector<ChunkSource> sources = split_weights(layout, segments.weights);
  for (std::size_t i = 0; i < executable.kernel_libraries.size(); ++i) {
    const KernelLibrary& library = executable.kernel_libraries[i];
    if (library.external_sha256) continue;
    split_image(library.image.view, segments.kernel_libraries[i], sources);
  }
  for (std::size_t i = 0; i < executable.plugins.size(); ++i) {
    split_image(executable.plugins[i].image.view, segments.plugins[i], sources);
  }

  Header header{.compressed = options.compression == Compression::kZstd ? 1U : 0U,
                .program_offset = write_chunks(sources, options, sink)};
  std::vector<std::byte> program = encode_program(executable, layout.offsets, segments);
  header.program_decoded_bytes = program.size();
  if (header.compressed != 0) {
    const int level = program.size() <= kMaxHighLevelBytes ? kHighZstdLevel : kFastZstdLevel;
    program = ChunkEncoder(level).compress(program);
  }
  header.program_stored_bytes = program.size();
  header.program_checksum = xxh3(program);
  header.program_digest = striped_sha256(program);
  seal_header(header, options.key);
  sink(header.program_offset, program);
  sink(0, std::as_bytes(std::span(&header, 1)));
}

}  // namespace

std::filesystem::path get_kernel_file_path(const std::filesystem::path& artifact_path,
                                           std::string_view target) {
  return std::filesystem::path(artifact_path)
      .replace_extension(fmt::format("{}{}", target, kKernelFileSuffix));
}

void write_artifact(const Executable& executable, const std::filesystem::path& path,
                    const WriteOptions& options) {
  AtomicFile file(path);
  const Sink sink = [&](std::uint64_t offset, auto bytes) { file.write(offset, bytes); };
  if (options.kernels == KernelPlacement::kEmbedded) {
    write_to(executable, options, sink);
    return file.commit();
  }

  Executable without_images = executable;
  std::list<AtomicFile> library_files;
  for (KernelLibrary& library : without_images.kernel_libraries) {
    if (library.external_sha256) continue;
    library.external_sha256 = sha256(library.image.view);
    library_files.emplace_back(get_kernel_file_path(path, library.target))
        .write(0, library.image.view);
  }
  write_to(without_images, options, sink);
  // No file is replaced until all of them are on disk.
  file.flush();
  for (AtomicFile& library_file : library_files) library_file.flush();
  for (AtomicFile& library_file : library_files) library_file.commit();
  file.commit();
}

Bytes serialize_artifact(const Executable& executable, const WriteOptions& options) {
  if (options.kernels == KernelPlacement::kExternal) {
    fail("external kernels are written next to the artifact, so they require an output path");
  }
  auto memory = std::make_shared<std::vector<std::byte>>();
  write_to(executable, options, [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    memory->resize(std::max<std::size_t>(memory->size(), offset + bytes.size()));
    std::ranges::copy(bytes, memory->data() + offset);
  });
  return {memory, *memory};
}

}  // namespace lithe
