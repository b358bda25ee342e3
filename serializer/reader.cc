#include "serializer/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/cpu.h"
#include "core/base/error.h"
#include "serializer/header.h"
#include "serializer/mapped_weights.h"
#include "serializer/program.h"
#include "serializer/segment_reader.h"
#include "serializer/trust.h"

namespace lithe {
namespace {

// Sharing less than this is not worth the system call that checks a mapping after each run.
constexpr std::uint64_t kMinMappedBytes = 1 << 20;

// with_source_name prefixes the messages below with the artifact's name.

Header read_header(const StoredBytes& stored) {
  std::array<std::byte, sizeof(Header)> buffer;
  const std::span start(buffer.data(), std::min<std::uint64_t>(buffer.size(), stored.size_bytes()));
  stored.read(0, start);
  return parse_header(start, stored.size_bytes());
}

void require_trust(const Header& header, bool signer_is_trusted) {
  if (!header.is_signed()) {
    fail(
        "is not signed, and contains native code. If you trust its origin, pass "
        "--trust any (trust=\"any\" in Python), or set LITHE_TRUST=any");
  }
  if (!signer_is_trusted) {
    fail(
        "contains native code, and is signed by an untrusted key. If you trust its "
        "author, run\n  lithe trust {}\nor pass that key as --trust KEY, as trust=KEY in Python, "
        "or in LITHE_TRUST",
        to_text(header.signer));
  }
}

Bytes read_program(const StoredBytes& stored, const Header& header, Check check) {
  const Allocation bytes = allocate(header.program_stored_bytes);
  stored.read(header.program_offset, bytes.view);
  verify_bytes(bytes.view, header.program_offset, header.program_checksum, header.program_digest,
               check);
  if (header.compressed == 0) return bytes.share();
  const Allocation program = allocate(header.program_decoded_bytes);
  ChunkDecoder().decode(Codec::kZstd, bytes.view, program.view);
  return program.share();
}

// The segments must cover the file from the header to the program, so that every byte is verified.
void check_layout(const Segments& segments, const Header& header) {
  std::uint64_t end = sizeof(Header);
  const auto check_segment = [&](const Segment& segment) {
    const auto is_raw = [](const Chunk& chunk) {
      return chunk.codec == Codec::kRaw && chunk.stored_bytes == chunk.decoded_bytes;
    };
    if (header.compressed == 0 && !std::ranges::all_of(segment.chunks, is_raw)) {
      fail("is malformed: it has a compressed chunk, but the header's compressed flag is 0");
    }
    if (segment.file_offset != end) {
      fail("is malformed: a segment's file_offset is {}, expected {}", segment.file_offset, end);
    }
    end += segment.stored_bytes();
  };
  check_segment(segments.weights);
  for (const auto* images : {&segments.kernel_libraries, &segments.plugins}) {
    for (const Segment& image : *images) {
      if (!image.chunks.empty()) check_segment(image);
    }
  }
  if (end != header.program_offset) {
    fail("is malformed: its segments end at offset {}, expected {}", end, header.program_offset);
  }
}

std::size_t select_target(const std::vector<std::string>& targets) {
  for (const std::string_view name : kTargetNames) {
    const auto found = std::ranges::find(targets, name);
    if (found != targets.end() && host_supports(name)) return found - targets.begin();
  }
  const auto* supported = std::ranges::find_if(kTargetNames, host_supports);
  fail("has kernels for {}, which this CPU can't run. {}", fmt::join(targets, ", "),
       supported == kTargetNames.end() ? std::string("Lithe has no target that this CPU supports")
                                       : fmt::format("Compile it with --target {}", *supported));
}

void record_part_sizes(Artifact& artifact, const Header& header, const Segments& segments) {
  const auto add = [&](const std::string& part, const Segment& segment) {
    artifact.parts[part].stored_bytes += segment.stored_bytes();
    artifact.parts[part].decoded_bytes += segment.decoded_bytes();
  };
  artifact.parts["header"] = {sizeof header, sizeof header};
  artifact.parts["program"] = {header.program_stored_bytes, header.program_decoded_bytes};
  add("weights", segments.weights);
  const Executable& executable = artifact.executable;
  for (std::size_t i = 0; i < segments.kernel_libraries.size(); ++i) {
    add("kernels " + executable.kernel_libraries[i].target, segments.kernel_libraries[i]);
  }
  for (std::size_t i = 0; i < segments.plugins.size(); ++i) {
    add("plugin " + executable.plugins[i].name, segments.plugins[i]);
  }
}

Artifact read_contents(const StoredBytes& stored, const Header& header, Check check,
                       const ReadOptions& options) {
  const Bytes buffer = read_program(stored, header, check);
  const ProgramDecoder program(buffer.view);
  const Segments& segments = program.segments();
  check_layout(segments, header);

  SegmentReader reader(stored, check);
  const auto read_segment = [&](const Segment& segment) {
    if (options.purpose != Purpose::kInspect) return reader.decode(segment);
    reader.decode_and_discard(segment);
    return Bytes{};
  };
  const bool is_for_run = options.purpose == Purpose::kRun;
  Artifact artifact{.format_version = header.version, .compressed = header.compressed != 0};
  const std::uint64_t weights_bytes = segments.weights.stored_bytes();
  if (is_for_run && !artifact.compressed && stored.file() && weights_bytes >= kMinMappedBytes) {
    artifact.mapped_weights = std::make_shared<MappedWeights>(*stored.file(), stored.path(), header,
                                                              segments.weights, check);
    const std::span<const std::byte> mapping = artifact.mapped_weights->bytes();
    reader.verify_mapped(segments.weights, mapping);
    artifact.executable = program.decode_executable(
        {artifact.mapped_weights, mapping.subspan(segments.weights.file_offset, weights_bytes)});
  } else {
    artifact.executable = program.decode_executable(read_segment(segments.weights));
  }
  record_part_sizes(artifact, header, segments);

  std::vector<KernelLibrary>& libraries = artifact.executable.kernel_libraries;
  std::optional<std::size_t> chosen;
  if (is_for_run && !libraries.empty()) chosen = select_target(program.targets());
  for (std::size_t i = 0; i < libraries.size(); ++i) {
    if (chosen && i != *chosen) {
      reader.verify_only(segments.kernel_libraries[i]);
    } else if (!libraries[i].external_sha256) {
      libraries[i].image = read_segment(segments.kernel_libraries[i]);
    }
  }
  for (std::size_t i = 0; i < segments.plugins.size(); ++i) {
    artifact.executable.plugins[i].image = read_segment(segments.plugins[i]);
  }
  reader.finish(options.threads);
  if (chosen) libraries = {libraries[*chosen]};
  return artifact;
}

// Calls `step`, and prefixes the message of any Error with the artifact's name.
template <class Step>
auto with_source_name(const ArtifactSource& source, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    const auto* path = std::get_if<std::filesystem::path>(&source);
    if (path == nullptr) fail("the artifact {}", error.what());
    fail("'{}' {}", path->native(), error.what());
  }
}

}  // namespace

Artifact read_artifact(const ArtifactSource& source, const ReadOptions& options) {
  const StoredBytes stored(source);
  const Header header = with_source_name(source, [&] { return read_header(stored); });
  Check check = Check::kBoth;
  bool is_trusted = false;
  if (options.purpose != Purpose::kInspect) {
    const Trust trust(options.trust);
    check = trust.accepts_any() ? Check::kChecksum : Check::kDigest;
    is_trusted = check == Check::kDigest && header.is_signed() && trust.accepts(header.signer);
  }
  return with_source_name(source, [&] {
    const bool authentic = header.is_signed() && check != Check::kChecksum;
    // Verified first, so that no error suggests trusting a key that did not sign the file.
    if (authentic) check_signature(header);
    if (check == Check::kDigest) require_trust(header, is_trusted);
    Artifact artifact = read_contents(stored, header, check, options);
    if (header.is_signed()) artifact.signer = to_text(header.signer);
    artifact.authentic = authentic;
    return artifact;
  });
}

bool is_artifact(std::span<const std::byte> contents) {
  return contents.size() >= kMagic.size() &&
         std::ranges::equal(contents.first(kMagic.size()), std::as_bytes(std::span(kMagic)));
}

bool is_image_of(const KernelLibrary& library, std::span<const std::byte> image) {
  return library.external_sha256 == sha256(image);
}

}  // namespace lithe
