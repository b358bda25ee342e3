// Input dimensions with the same dim_param are usually equal, but need not be.
//
// An exporter that assumes equality reshapes one input by another's extent. With distinct symbols,
// every dependent shape and index then contains a quotient such as 576 * batch / (64 * batch_1).
#pragma once

#include <functional>

#include "core/compiler/ir/control.h"

namespace lithe::importer {

// Builds `body` on `parameters`. If one symbol for each dim_param removes such quotients, it also
// builds that specialization, and the program selects between the two at run time.
ir::Values specialize_equal_dim_params(const ir::Values& parameters,
                                       const std::function<ir::Values(const ir::Values&)>& body);

}  // namespace lithe::importer
