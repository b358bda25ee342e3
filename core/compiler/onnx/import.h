// ONNX models to IR.
#pragma once

#include "core/compiler/ir/module.h"
#include "core/compiler/options.h"

namespace lithe::importer {

// Returns a module with one entry function, in the current ir::Context. Its constants are views
// that share ownership of the parsed file or the external data.
ir::Module import_model(const ModelSource& source, const CompileOptions& options);

}  // namespace lithe::importer
