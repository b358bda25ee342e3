#include "tools/cli/tensors/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "tools/cli/tensors/elements.h"

namespace lithe {
namespace {

Number compute_difference(const HostTensor& actual, const HostTensor& expected,
                          std::int64_t index) {
  if (actual.dtype == DType::kString) return actual.strings[index] != expected.strings[index];
  const Number actual_value = read_element(actual, index);
  const Number expected_value = read_element(expected, index);
  if (actual_value == expected_value || (std::isnan(actual_value) && std::isnan(expected_value)))
    return 0;
  return std::isnan(actual_value - expected_value) ? std::numeric_limits<Number>::infinity()
                                                   : std::fabs(actual_value - expected_value);
}

std::vector<std::int64_t> unravel_index(std::span<const std::int64_t> shape, std::int64_t index) {
  std::vector<std::int64_t> result(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    result[axis] = index % shape[axis];
  }
  return result;
}

}  // namespace

double check_tensors_match(const HostTensor& actual, const HostTensor& expected, double tolerance) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    fail("the type is {}, expected {}", format_type(actual), format_type(expected));
  }
  const std::int64_t count = count_elements(actual.shape);
  Number absolute_tolerance = 0;
  for (std::int64_t i = 0; is_float(expected.dtype) && i < count; ++i) {
    const Number value = read_element(expected, i);
    if (std::isfinite(value))
      absolute_tolerance = std::max(absolute_tolerance, std::fabs(value) * tolerance);
  }
  Number max_difference = 0;
  std::int64_t max_difference_index = 0;
  std::int64_t mismatch_count = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const Number difference = compute_difference(actual, expected, i);
    if (difference > absolute_tolerance) ++mismatch_count;
    if (difference > max_difference)
      std::tie(max_difference, max_difference_index) = std::pair(difference, i);
  }
  if (mismatch_count != 0) {
    fail("{} of {} elements differ by more than {:.3g}; element [{}] is {}, expected {}",
         mismatch_count, count, static_cast<double>(absolute_tolerance),
         fmt::join(unravel_index(actual.shape, max_difference_index), ", "),
         format_element(actual, max_difference_index),
         format_element(expected, max_difference_index));
  }
  return static_cast<double>(max_difference);
}

}  // namespace lithe
