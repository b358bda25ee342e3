#include "core/plugin_host/architecture.h"

#include <elf.h>

#include <cstring>

namespace lithe {

std::string_view get_name(Architecture architecture) {
  return architecture == Architecture::kAmd64 ? "x86-64" : "aarch64";
}

Architecture get_target_architecture(std::string_view target) {
  using enum Architecture;
  return target.starts_with(get_name(kAmd64)) ? kAmd64 : kAArch64;
}

std::optional<Architecture> find_image_architecture(std::span<const std::byte> image) {
  Elf64_Ehdr header;
  static_assert(sizeof header == kElfHeaderBytes);
  if (image.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, image.data(), sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_ident[EI_DATA] != ELFDATA2LSB) {
    return std::nullopt;
  }
  if (header.e_machine == EM_X86_64) return Architecture::kAmd64;
  if (header.e_machine == EM_AARCH64) return Architecture::kAArch64;
  return std::nullopt;
}

}  // namespace lithe
