// The instruction set architectures of shared objects, targets and the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace lithe {

enum class Architecture : std::uint8_t { kAmd64, kAArch64 };

#if defined(__x86_64__)
inline constexpr Architecture kHostArchitecture = Architecture::kAmd64;
#else
inline constexpr Architecture kHostArchitecture = Architecture::kAArch64;
#endif

// "x86-64" or "aarch64", which is the prefix of the architecture's target names.
std::string_view get_name(Architecture architecture);

// `target` must be one of kTargetNames.
Architecture get_target_architecture(std::string_view target);

// Returns nullopt unless `image` starts with the header of a little-endian ELF64 file for one of
// these architectures. Reads only the first kElfHeaderBytes.
std::optional<Architecture> find_image_architecture(std::span<const std::byte> image);
inline constexpr std::size_t kElfHeaderBytes = 64;

}  // namespace lithe
