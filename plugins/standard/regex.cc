// RegexFullMatch. It is a separate plugin, so that only models that use it load RE2.
#include <dlfcn.h>
#include <re2/re2.h>

#include <array>
#include <atomic>
#include <memory>

#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

// RE2 never frees its globals, so unloading it with this plugin would leak them on every load.
[[gnu::constructor]] void keep_re2_loaded() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&RE2::QuoteMeta), &library);
  dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

// An RE2 object locks its DFA cache while it matches, and a forked child would inherit that lock.
// Each call therefore has exclusive use of one object, from a lock-free pool.
class RegexFullMatch {
 public:
  explicit RegexFullMatch(const Node& node) : pattern_(node.get<std::string>("pattern")) {
    std::unique_ptr<RE2> regex = acquire_regex();
    if (!regex->ok()) throw std::invalid_argument("the pattern is invalid: " + regex->error());
    release_regex(std::move(regex));
  }
  RegexFullMatch(const RegexFullMatch&) = delete;
  RegexFullMatch& operator=(const RegexFullMatch&) = delete;
  ~RegexFullMatch() {
    for (const RE2* regex : idle_regexes_) delete regex;
  }

  void shape(Shapes& shapes) const { shapes.output(LITHE_BOOL, shapes.input(0)); }

  void run(Call call, In<String> x, Out<bool> y) const {
    Poller poller(call);
    std::unique_ptr<RE2> regex = acquire_regex();
    for (std::int64_t i = 0; i < x.size(); ++i) {
      const std::string_view text = text_of(x[i]);
      y[i] = RE2::FullMatch(text, *regex);
      poller.add_work(1 + std::ssize(text));
    }
    release_regex(std::move(regex));
  }

 private:
  [[nodiscard]] std::unique_ptr<RE2> acquire_regex() const {
    for (std::atomic<RE2*>& slot : idle_regexes_) {
      if (RE2* regex = slot.exchange(nullptr)) return std::unique_ptr<RE2>(regex);
    }
    return std::make_unique<RE2>(pattern_, RE2::Quiet);
  }

  void release_regex(std::unique_ptr<RE2> regex) const {
    for (std::atomic<RE2*>& slot : idle_regexes_) {
      regex.reset(slot.exchange(regex.release()));
      if (!regex) return;
    }
  }

  std::string pattern_;
  mutable std::array<std::atomic<RE2*>, 64> idle_regexes_{};
};

}  // namespace

LITHE_PLUGIN("regex", define<RegexFullMatch>(kDomain, "RegexFullMatch"))

}  // namespace lithe::standard
