// The artifact reader, with the checksums repaired after mutation. An input is an artifact whose
// program is decompressed.

#include <algorithm>
#include <cstring>

#include "serializer/chunk_encoder.h"
#include "serializer/header.h"
#include "serializer/program.h"
#include "serializer/reader.h"
#include "tests/fuzz/target.h"
#include "vm/disassembler.h"
#include "vm/signature.h"

namespace lithe {
namespace {

using Buffer = std::vector<std::byte>;

void repair_checksums(const Segment& segment, std::span<const std::byte> file, Buffer& program) {
  std::uint64_t offset = segment.file_offset;
  for (const Chunk& chunk : segment.chunks) {
    if (offset > file.size() || chunk.stored_bytes > file.size() - offset) return;
    const std::uint64_t checksum = xxh3(file.subspan(offset, chunk.stored_bytes));
    void* stale = memmem(program.data(), program.size(), &chunk.checksum, sizeof checksum);
    if (stale != nullptr) std::memcpy(stale, &checksum, sizeof checksum);
    offset += chunk.stored_bytes;
  }
}

}  // namespace

void fuzz_one_input(std::span<const std::byte> input) {
  Header header;
  if (input.size() < sizeof header) return;
  std::memcpy(static_cast<void*>(&header), input.data(), sizeof header);
  header.program_offset = std::clamp(header.program_offset, sizeof header, input.size());
  Buffer file(input.begin(), input.begin() + header.program_offset);
  Buffer program(input.begin() + header.program_offset, input.end());

  const Segments segments = ProgramDecoder(program).segments();
  repair_checksums(segments.weights, file, program);
  for (const auto* images : {&segments.kernel_libraries, &segments.plugins}) {
    for (const Segment& image : *images) repair_checksums(image, file, program);
  }
  header.program_decoded_bytes = program.size();
  if (header.compressed != 0) program = ChunkEncoder(1).compress(program);
  header.program_stored_bytes = program.size();
  header.program_checksum = xxh3(program);
  seal_header(header, std::nullopt);
  std::memcpy(file.data(), &header, sizeof header);
  file.insert(file.end(), program.begin(), program.end());

  const Executable executable = read_artifact(file, {Purpose::kCopy, "any", 1}).executable;
  disassemble(executable);
  const vm::Signature signature(executable, "", 1);
}

}  // namespace lithe
