// Compiles a model into an artifact, for the command line and for Python. Opens the compiler
// library on first use. Every function throws lithe::Error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "core/compiler/compiler.h"
#include "serializer/writer.h"

namespace lithe {

struct BuildOptions {
  // The driver sets `standard_plugin`, and also calls `on_progress` for the "writing" stage.
  CompileOptions compile;
  Compression compression = Compression::kZstd;
  KernelPlacement kernels = KernelPlacement::kEmbedded;
  bool embed_plugins = false;
  // The file that contains the signing key. Empty selects the user's own key.
  std::filesystem::path key_file;
};

// Returns the key in `key_file`, or the user's own key if `key_file` is empty.
PrivateKey load_signing_key(const std::filesystem::path& key_file);

// Whether `path` has the lower-case `extension`, such as ".lir", in any letter case.
bool has_extension(const std::filesystem::path& path, std::string_view extension);

// A file is text if its extension is .lir, and ONNX otherwise. The compiler reads an ONNX file.
ModelSource open_model(const std::filesystem::path& path);

// Whether a file is a model to compile, as opposed to an artifact to load.
bool needs_compiling(const std::filesystem::path& path);

// Compiles, signs, and replaces `output` atomically. Fails if that would overwrite an input.
void compile_to_file(const ModelSource& source, const std::filesystem::path& output,
                     const BuildOptions& options);

// Compiles to an artifact in memory. An unsigned one needs no key: load it trusting "any".
enum class Signing : std::uint8_t { kUnsigned, kSigned };
Bytes compile_to_memory(const ModelSource& source, const BuildOptions& options, Signing signing);

// Parses "1x?x576", or "scalar", into the form of CompileOptions::shapes.
std::vector<std::optional<std::int64_t>> parse_shape(std::string_view text);

// These parse "highest" or "high", "zstd" or "none", and "embedded" or "external".
Precision parse_precision(std::string_view text);
Compression parse_compression(std::string_view text);
KernelPlacement parse_kernel_placement(std::string_view text);

// Returns the compiler library's path, in the lib directory of this installation. Fails if the
// installation has no compiler.
std::filesystem::path get_compiler_library_path();

}  // namespace lithe
