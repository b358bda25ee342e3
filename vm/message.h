// The messages of Check instructions.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lithe::vm {

// Replaces each `{}` with the next value, and `{{` and `}}` with braces. Other text is copied.
inline std::string format_message(std::string_view pattern, std::span<const std::int64_t> values) {
  std::string text;
  while (!pattern.empty()) {
    const bool is_placeholder = pattern.starts_with("{}") && !values.empty();
    if (is_placeholder) {
      text += std::to_string(values.front());
      values = values.subspan(1);
    } else {
      text += pattern.front();
    }
    pattern.remove_prefix(
        is_placeholder || pattern.starts_with("{{") || pattern.starts_with("}}") ? 2 : 1);
  }
  return text;
}

}  // namespace lithe::vm
