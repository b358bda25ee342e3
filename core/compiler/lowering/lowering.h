// The passes that lower a module for the variant in their PassContext.
#pragma once

#include "core/compiler/passes/constant_analysis.h"
#include "core/compiler/passes/passes.h"
#include "core/compiler/target/target.h"

namespace lithe::lowering {

using namespace ir;
using passes::analyze_constants;
using passes::ConstantAnalysis;
using passes::PassContext;

// Moves the zero points out of quantized contractions, so that they multiply uint8 by int8.
void lower_int8_matmul(Module& module, const PassContext& context);
// Turns a contraction whose rhs is not worth packing, and attention for one or two queries, into
// reductions.
void lower_gemv(Module& module, const PassContext& context);
// Packs each contraction's rhs into panels.
void pack_operands(Module& module, const PassContext& context);
// Rewrites convolutions to need fewer multiplications.
void apply_winograd(Module& module, const PassContext& context);
// Decides each weight's stored encoding, folds it, and moves what is derived from it to load time.
void encode_weights(Module& module, const PassContext& context);
// Groups adjacent Maps to run one row tile at a time.
void tile_and_fuse(Module& module, const PassContext& context);
// Replaces each Map, Prefix, Scatter and tiled group by a KernelCall.
void outline_kernels(Module& module, const PassContext& context);

// The N index of a contraction in a Map: the innermost index, if exactly one operand depends on it.
std::optional<Sym> find_column_index(const Map& map, Scalar contraction);
// The contraction as a kReduce of products.
Scalar lower_to_reduction(Scalar contraction, const ConstantAnalysis& constants);

}  // namespace lithe::lowering
