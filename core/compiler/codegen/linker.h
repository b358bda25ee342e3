// Links object files with lld, in this process and without a writable file system.
#pragma once

#include <span>
#include <string>

#include "core/base/tensor.h"

namespace lithe::codegen {

// Returns a shared object that imports nothing. The caller holds a ForkGuard.
Bytes link_objects(std::span<const std::string> objects);

}  // namespace lithe::codegen
