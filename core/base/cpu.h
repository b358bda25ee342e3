// The code generation targets, and which of them the host supports.
#pragma once

#include <array>
#include <string_view>

namespace lithe {

// In order of preference within each architecture.
inline constexpr auto kTargetNames =
    std::to_array<std::string_view>({"x86-64-v4-vnni", "x86-64-v4", "x86-64-v3-vnni", "x86-64-v3",
                                     "x86-64-v2", "aarch64-dot", "aarch64"});

// Whether both the CPU and the operating system support the target. False for an unknown name.
bool host_supports(std::string_view target);

}  // namespace lithe
