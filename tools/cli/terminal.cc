#include "tools/cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace lithe::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

std::string escape_controls(std::string_view text, std::string_view allowed_controls) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are the C1 control characters.
    if (byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < ' ' || byte == 0x7f) && !allowed_controls.contains(text[i])) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

// Formats three significant digits in the largest unit that fits. Units ascend by factors of 1000.
std::string format_with_unit(double value, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string escape_text(std::string_view text) { return escape_controls(text, ""); }

std::string escape_lines(std::string_view text) { return escape_controls(text, "\n\t"); }

std::string truncate_text(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && (text[max_bytes] & 0xc0) == 0x80) --max_bytes;
  return fmt::format("{}...", text.substr(0, max_bytes));
}

std::string format_size(std::uint64_t size_bytes) {
  return format_with_unit(static_cast<double>(size_bytes), {"B", "kB", "MB", "GB"});
}

std::string format_duration(double seconds) {
  return format_with_unit(seconds * 1e9, {"ns", "us", "ms", "s"});
}

bool is_stderr_terminal() { return isatty(STDERR_FILENO) != 0; }

void ProgressLine::operator()(std::string_view stage, std::size_t done, std::size_t total) {
  if (!is_stderr_terminal()) return;
  is_visible_ = true;
  constexpr std::size_t kBarWidth = 24;
  const std::string bar(total == 0 ? 0 : std::min(done, total) * kBarWidth / total, '#');
  fmt::print(stderr, "{}[{:<{}}] {}", kEraseLine, bar, kBarWidth, stage);
  if (total > 1) fmt::print(stderr, " {}/{}", done, total);
}

void ProgressLine::erase() {
  if (std::exchange(is_visible_, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace lithe::cli
