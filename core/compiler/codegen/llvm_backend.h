// Optimizes LLVM modules and compiles them to object files.
#pragma once

#include <span>
#include <string>

#include "core/compiler/codegen/vector.h"

namespace lithe::codegen {

// Returns an object file. Different builders may be compiled concurrently.
std::string compile_object(VectorBuilder& builder);
// A hash of the objects' contents.
std::string compute_identity(std::span<const std::string> objects);

}  // namespace lithe::codegen
