// One-to-one case mapping of UTF-8 text, independent of the process's locale.
#pragma once

#include <clocale>
#include <cstdint>
#include <string>
#include <string_view>

#include "plugins/standard/poller.h"

namespace lithe::standard {

enum class LetterCase : std::uint8_t { kLower, kUpper };

class CaseMapper {
 public:
  // `locale_name` need not be installed. "C" and "POSIX" map only ASCII, Turkish and Azerbaijani
  // distinguish dotted from dotless I, and any other name selects Unicode's default mappings.
  explicit CaseMapper(std::string_view locale_name);

  // Replaces `result`. Invalid UTF-8 bytes are copied unchanged. `poller` is null outside a run.
  void map(std::string_view text, LetterCase target, std::string& result, Poller* poller) const;

 private:
  [[nodiscard]] wchar_t map_character(wchar_t character, LetterCase target) const;

  locale_t utf8_locale_;
  bool is_ascii_only_;
  bool is_turkic_;
};

}  // namespace lithe::standard
