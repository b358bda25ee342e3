// The text form of programs, which docs/language.md describes.
#pragma once

#include <string>

#include "core/compiler/ir/module.h"
#include "core/compiler/options.h"

namespace lithe::text {

// Errors start with the file, the line and the column.
ir::Module parse(const ModelSource& source, const CompileOptions& options);

// Prints a module at any stage, in primitives. The text parses to a module that prints the same.
std::string print(const ir::Module& module);

}  // namespace lithe::text
