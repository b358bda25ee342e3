// Tells learned weights from designed filters, such as masks, box filters, derivatives and
// permutations, whose results a model expects to be exact: zero, an integer or of one sign.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::passes {

enum class FilterKind : std::uint8_t {
  kUnknown,  // it is not a constant
  kLearned,  // it has both signs, fractions and many distinct magnitudes
  kDesigned,
};

// Classifies an operand of a contraction from a fixed sample of its elements.
FilterKind classify_filter(ir::Scalar operand);

}  // namespace lithe::passes
