// The target-independent passes. compiler.cc lists all passes in order, and removes dead code after
// each one.
#pragma once

#include <functional>
#include <span>

#include "core/compiler/ir/module.h"
#include "core/compiler/options.h"

namespace lithe::target {
struct Variant;
}  // namespace lithe::target

namespace lithe::passes {

using namespace ir;

struct PassContext {
  const CompileOptions& options;
  // Only lowering can read this, since only it includes target/.
  const target::Variant& variant;
  // Replaces statements that read only constants by their values; see constant_evaluator.h.
  void (*evaluate_constants)(std::span<Statement* const> statements, Module& module);
};

// Turns a contraction of two dequantized tensors into a scaled contraction of their integers.
void fuse_dequantize(Module& module, const PassContext& context);
// Keeps the intermediate results of float16 and bfloat16 arithmetic in float32.
void promote_to_float32(Module& module, const PassContext& context);
// Turns matmul, softmax, matmul into one kAttention.
void fuse_attention(Module& module, const PassContext& context);
// Inlines views, and stores each Map in the axis order of its main input.
void assign_layouts(Module& module, const PassContext& context);
// Turns a matmul of a one-hot matrix and weights into a gather.
void gather_one_hot_rows(Module& module, const PassContext& context);
// Reduces in two steps where one step would leave threads or cache lines unused.
void split_reductions(Module& module, const PassContext& context);
// Inlines Maps into their consumers, where nothing is computed twice.
void fuse_elementwise(Module& module, const PassContext& context);
// Moves the elementwise consumer of a kContract or a kAttention into its kernel.
void fuse_epilogues(Module& module, const PassContext& context);
// Lowers the precision of the contractions for which the precision analysis finds that harmless.
void assign_precision(Module& module, const PassContext& context);
// Inlines Maps into their consumers, where recomputing costs less than storing.
void fuse_with_recompute(Module& module, const PassContext& context);
// Merges constant factors, and uses reciprocals and fused multiply-adds, where the precision
// analysis allows it.
void apply_fast_math(Module& module, const PassContext& context);

// Cleanups, which other passes call.

// Removes the statements whose results are unused.
void remove_dead_code(Module& module);
// Makes the consumers of each view read its source.
void inline_views(Module& module);

}  // namespace lithe::passes
