// The VM's overflow-checked integer arithmetic, and integer reads and writes of tensor elements.
#pragma once

#include <lithe/plugin.h>

#include <cstdint>

#include "core/base/error.h"

namespace lithe::vm {

[[noreturn]] void fail_overflow(std::int64_t left, char op, std::int64_t right);

inline std::int64_t add(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) fail_overflow(left, '+', right);
  return sum;
}

inline std::int64_t multiply(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail_overflow(left, '*', right);
  return product;
}

// Rounds down. A zero divisor yields 0.
inline std::int64_t divide(std::int64_t left, std::int64_t right) {
  if (right == 0) return 0;
  if (right == -1) return multiply(left, right);
  return left / right - static_cast<int>(left % right != 0 && (left < 0) != (right < 0));
}

// Both throw unless the tensor has an integer or bool dtype and the destination can represent the
// value.
std::int64_t read_integer(const LitheTensor& tensor, std::int64_t index);
void write_integer(const LitheTensor& tensor, std::int64_t index, std::int64_t value);

}  // namespace lithe::vm
