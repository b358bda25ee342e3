#include "plugins/standard/case_mapper.h"

#include <pthread.h>

#include <array>
#include <climits>
#include <cwchar>
#include <cwctype>
#include <memory>
#include <mutex>
#include <stdexcept>

namespace lithe::standard {
namespace {

constinit std::mutex locale_mutex;
constinit locale_t shared_locale = nullptr;

// glibc locks while it loads a locale or its converter, and fork() does not reset those locks.
[[gnu::constructor]] void register_fork_handlers() {
  const auto unlock = [] { locale_mutex.unlock(); };
  pthread_atfork([] { locale_mutex.lock(); }, unlock, unlock);
}

// Sets the calling thread's locale until the result is destroyed.
auto use_locale(locale_t locale) {
  return std::unique_ptr<std::remove_pointer_t<locale_t>, locale_t (*)(locale_t)>(uselocale(locale),
                                                                                  uselocale);
}

// The locale is never freed, since that takes glibc's lock too.
locale_t load_utf8_locale() {
  const std::scoped_lock lock(locale_mutex);
  if (shared_locale != nullptr) return shared_locale;
  shared_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (shared_locale == nullptr) {
    throw std::runtime_error("the required locale C.UTF-8 is not installed");
  }
  // The first conversion loads the converter.
  const auto scope = use_locale(shared_locale);
  std::mbstate_t state{};
  std::mbrtowc(nullptr, "a", 1, &state);
  return shared_locale;
}

}  // namespace

CaseMapper::CaseMapper(std::string_view locale_name)
    : utf8_locale_(load_utf8_locale()),
      is_ascii_only_(locale_name == "C" || locale_name == "POSIX") {
  const std::string_view language = locale_name.substr(0, locale_name.find_first_of("_-.@"));
  is_turkic_ = language == "tr" || language == "az";
}

wchar_t CaseMapper::map_character(wchar_t character, LetterCase target) const {
  constexpr wchar_t kDottedCapitalI = 0x130;
  constexpr wchar_t kDotlessSmallI = 0x131;
  if (is_ascii_only_ && character > 0x7f) return character;
  if (target == LetterCase::kUpper) {
    return is_turkic_ && character == L'i' ? kDottedCapitalI
                                           : static_cast<wchar_t>(std::towupper(character));
  }
  return is_turkic_ && character == L'I' ? kDotlessSmallI
                                         : static_cast<wchar_t>(std::towlower(character));
}

void CaseMapper::map(std::string_view text, LetterCase target, std::string& result,
                     Poller* poller) const {
  result.clear();
  while (!text.empty()) {
    // A poll calls into the application, which must see its own locale.
    const std::size_t start_size = text.size();
    for (const auto scope = use_locale(utf8_locale_);
         !text.empty() && start_size - text.size() < Poller::kStepsPerPoll;) {
      std::mbstate_t state{};
      wchar_t character = 0;
      std::array<char, MB_LEN_MAX> bytes{};
      std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
      if (length == 0 || length > text.size()) {
        result += text.front();
        length = 1;
      } else {
        result.append(bytes.data(),
                      std::wcrtomb(bytes.data(), map_character(character, target), &state));
      }
      text.remove_prefix(length);
    }
    if (poller != nullptr) poller->add_work(static_cast<std::int64_t>(start_size - text.size()));
  }
}

}  // namespace lithe::standard
