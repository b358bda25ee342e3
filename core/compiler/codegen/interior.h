// Removes bounds tests from the common case. Most windows lie entirely inside their image, and need
// no padding. Most vectors lie entirely within one input of a concatenation, and need no mask.
#pragma once

#include <optional>
#include <vector>

#include "core/compiler/ir/scalar.h"

namespace lithe::codegen {

struct Interior {
  ir::Sym condition;               // equal in all lanes; 0 if it would remove no test
  std::vector<ir::Scalar> values;  // simplified under the condition
};

// Keeps the tests inside reductions, whose indices have no values yet.
Interior find_interior(const std::vector<ir::Scalar>& values, ir::Sym lane);

// The indices [begin, end) of a row, between two borders of a few elements.
struct InteriorRange {
  ir::Sym begin;
  ir::Sym end;
  std::vector<ir::Scalar> values;  // without the borders' tests
};

// Succeeds if the values test `index` for such a border.
std::optional<InteriorRange> find_interior_range(const std::vector<ir::Scalar>& values,
                                                 ir::Sym index);

}  // namespace lithe::codegen
