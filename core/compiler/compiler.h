// The compiler library's interface. Loading LLVM costs more than loading a model, so programs open
// liblithe_compiler.so on first use and look up this function by name.
#pragma once

#include "core/base/executable.h"
#include "core/compiler/options.h"

// Throws lithe::Error. The result holds code from this library, which must stay loaded.
extern "C" __attribute__((visibility("default"))) void lithe_compile_model(
    const lithe::ModelSource& source, const lithe::CompileOptions& options,
    lithe::Executable& executable);
