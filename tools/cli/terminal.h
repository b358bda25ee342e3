// Human-readable output: escaping, units and a progress line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace lithe::cli {

// Escapes control characters, so that a name from a model cannot inject terminal escape sequences
// or lines of output.
std::string escape_text(std::string_view text);
// Like `escape_text`, but preserves newlines and tabs.
std::string escape_lines(std::string_view text);
// Truncates to at most `max_bytes` at a UTF-8 character boundary, and appends an ellipsis.
std::string truncate_text(std::string_view text, std::size_t max_bytes);

std::string format_size(std::uint64_t size_bytes);  // "1.63 MB"
std::string format_duration(double seconds);        // "41.2 us"

// One line on standard error, if that is a terminal. The destructor erases it.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  void operator()(std::string_view stage, std::size_t done, std::size_t total);
  void erase();

 private:
  bool is_visible_ = false;
};

bool is_stderr_terminal();

}  // namespace lithe::cli
