// Reads a tensor back from a copy in another layout.
#pragma once

#include <optional>

#include "core/compiler/ir/module.h"

namespace lithe::lowering {

// `copy` is defined by `map`, which loads `source`. If the copy only permutes, splits and pads
// axes, and changes the integer encoding reversibly, returns `source` as a Map over the copy.
std::optional<ir::Map> invert_layout(const ir::Map& map, ir::Tensor copy, ir::Tensor source);

}  // namespace lithe::lowering
