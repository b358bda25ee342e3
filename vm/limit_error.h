// The error for a timeout, a cancellation or exhausted memory, with its C API status.
#pragma once

#include <lithe/lithe.h>

#include <string>

#include "core/base/error.h"

namespace lithe {

struct LimitError : Error {
  LimitError(LitheStatus error_status, const std::string& message)
      : Error(message), status(error_status) {}

  LitheStatus status;
};

}  // namespace lithe
