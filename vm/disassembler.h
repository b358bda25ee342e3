// Formats bytecode as human-readable text.
#pragma once

#include <string>

#include "core/base/executable.h"

namespace lithe {

// Verifies the bytecode, then lists every function. Reads no tensor data and no library image.
std::string disassemble(const Executable& executable);

}  // namespace lithe
