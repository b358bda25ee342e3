// Reads a .lithe file. It neither executes the artifact's code nor verifies its bytecode.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "core/base/executable.h"

namespace lithe {

class MappedWeights;

// A path, or the file's contents. The result of a read never aliases the contents.
using ArtifactSource = std::variant<std::filesystem::path, std::span<const std::byte>>;

enum class Purpose : std::uint8_t {
  // Requires trust. Keeps only the best kernel library for the host, and throws if there are
  // libraries but the host supports none. Uncompressed weights of 1 MiB or more in a file are
  // mapped.
  kRun,
  // Requires trust. Keeps everything and maps nothing, so that the result can be written again.
  kCopy,
  // Requires no trust, but verifies every checksum, every digest and the signature, and decodes
  // every chunk. Keeps no tensor data and no library images, so the result cannot run.
  kInspect,
};

struct ReadOptions {
  Purpose purpose = Purpose::kRun;
  // "any", or comma-separated public keys, in addition to LITHE_TRUST, the user's trusted keys and
  // the user's own key.
  std::string trust;
  int threads = 0;  // 0 for the default
};

struct PartSize {
  std::uint64_t stored_bytes = 0;
  std::uint64_t decoded_bytes = 0;
};

struct Artifact {
  // Tensor data is aligned to kAlignmentBytes and has the size that its shape implies. Types are
  // well formed. Indices into the other tables are for the VM to verify.
  Executable executable;
  std::uint32_t format_version = 0;
  bool compressed = false;
  // The header's public key as text, or empty if unsigned. Unverified unless `authentic` is set.
  std::string signer;
  bool authentic = false;  // the signature was verified, which trust "any" skips
  // Sizes by part: "header", "program", "weights", "kernels TARGET", "plugin NAME".
  std::map<std::string, PartSize> parts;
  // Null unless the weights are mapped. Every use of them must be enclosed by its checks.
  std::shared_ptr<const MappedWeights> mapped_weights;
};

// Throws an error that names the file if it is corrupted, of a newer format version, or untrusted.
Artifact read_artifact(const ArtifactSource& source, const ReadOptions& options);

// Whether `contents` starts with the artifact magic number.
bool is_artifact(std::span<const std::byte> contents);

// Whether the SHA-256 of `image` is that of the external kernel library `library`. The name of such
// a file ends in ".TARGET" + kKernelFileSuffix, but the artifact does not record it.
bool is_image_of(const KernelLibrary& library, std::span<const std::byte> image);
inline constexpr std::string_view kKernelFileSuffix = ".kernels.so";

}  // namespace lithe
