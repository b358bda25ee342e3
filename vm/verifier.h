// Verifies an executable's bytecode before it runs.
#pragma once

#include "core/base/executable.h"

namespace lithe {

// Throws an error that names the function and the word offset, unless every register, jump target
// and index is in range and every function ends in a terminator. Reads no tensor data and no
// library image. The dynamic types of registers are checked at run time.
void verify_bytecode(const Executable& executable);

}  // namespace lithe
