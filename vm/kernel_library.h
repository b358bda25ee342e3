// Opens an executable's generated kernels, from the embedded image or from the plugin path.
#pragma once

#include <cstdint>

#include "core/base/executable.h"
#include "core/plugin_host/library.h"
#include "vm/program.h"

namespace lithe::vm {

// Throws unless the library's identity and kernel count match the executable's.
Plugin open_kernel_library(const KernelLibrary& library, std::uint32_t kernel_count,
                           const PluginSearch& search);

}  // namespace lithe::vm
