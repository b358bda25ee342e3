// Comparing, joining, splitting and normalizing UTF-8 strings.
#include <optional>
#include <set>

#include "plugins/standard/case_mapper.h"
#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

// The inputs have equal element counts, since the compiler broadcasts them.
void declare_pairwise(Shapes& shapes, std::int32_t dtype) {
  shapes.require(shapes.input(1).count(), LITHE_EQUAL, shapes.input(0).count(),
                 "the element count of input 1");
  shapes.output(dtype, shapes.input(0));
}

struct StringEqual {
  void shape(Shapes& shapes) const { declare_pairwise(shapes, LITHE_BOOL); }
  void run(Call call, In<String> a, In<String> b, Out<bool> y) const {
    Poller poller(call);
    for (std::int64_t i = 0; i < y.size(); ++i) {
      const std::string_view left = text_of(a[i]);
      y[i] = left == text_of(b[i]);
      poller.add_string_work(left.size());
    }
  }
};

struct StringConcat {
  void shape(Shapes& shapes) const { declare_pairwise(shapes, LITHE_STRING); }
  void run(Call call, In<String> a, In<String> b, Out<String> y) const {
    Poller poller(call);
    std::string joined;
    for (std::int64_t i = 0; i < y.size(); ++i) {
      y[i] = call.string(joined.assign(text_of(a[i])).append(text_of(b[i])));
      poller.add_string_work(joined.size());
    }
  }
};

class StringSplit {
 public:
  explicit StringSplit(const Node& node)
      : delimiter_(node.get<std::string>("delimiter", "")),
        max_splits_(node.get<std::int64_t>("maxsplit", -1)) {}

  void shape(Shapes& shapes) const {
    shapes.output(LITHE_STRING, shapes.input(0).push_back(shapes.data_dependent()));
    shapes.output(LITHE_INT64, shapes.input(0));
  }

  void run(Call call, In<String> x, Out<String> parts, Out<std::int64_t> counts) const {
    Poller poller(call);
    const std::span<std::int64_t> shape = call.scratch<std::int64_t>(x.shape().size() + 1);
    std::int64_t& width = *std::ranges::copy(x.shape(), shape.begin()).out = 0;
    for (std::int64_t i = 0; i < x.size(); ++i) {
      counts[i] = 0;
      split(text_of(x[i]), poller, [&](std::string_view) { width = std::max(width, ++counts[i]); });
    }
    parts.allocate(shape);
    for (std::int64_t i = 0; i < x.size(); ++i) {
      String* next = parts.data() + i * width;
      split(text_of(x[i]), poller, [&](std::string_view part) { *next++ = call.string(part); });
    }
  }

 private:
  // Returns the first offset that `find` reports in `text`, or npos. It searches in blocks that
  // overlap by the delimiter's length, so that a long string can be interrupted.
  template <class Find>
  std::size_t find_in_blocks(std::string_view text, Poller& poller, Find find) const {
    for (std::size_t begin = 0;; begin += Poller::kStepsPerPoll) {
      const std::string_view block = text.substr(begin, Poller::kStepsPerPoll + delimiter_.size());
      const std::size_t offset = find(block);
      poller.add_work(1 + static_cast<std::int64_t>(std::min(offset, block.size())));
      if (offset != std::string_view::npos) return begin + offset;
      if (begin + block.size() == text.size()) return offset;
    }
  }

  // Equivalent to Python's str.split, with ASCII whitespace.
  template <class Visitor>
  void split(std::string_view text, Poller& poller, Visitor visit) const {
    static constexpr std::string_view kSpace = " \t\n\v\f\r";
    const auto find_non_space = [](std::string_view block) {
      return block.find_first_not_of(kSpace);
    };
    const auto find_delimiter = [&](std::string_view block) {
      return delimiter_.empty() ? block.find_first_of(kSpace) : block.find(delimiter_);
    };
    for (std::int64_t splits = 0;; ++splits) {
      if (delimiter_.empty()) {
        text.remove_prefix(std::min(text.size(), find_in_blocks(text, poller, find_non_space)));
        if (text.empty()) return;
      }
      const std::size_t end = find_in_blocks(text, poller, find_delimiter);
      if (end == std::string_view::npos || splits == max_splits_) return visit(text);
      visit(text.substr(0, end));
      text.remove_prefix(end + delimiter_.size());
    }
  }

  std::string delimiter_;
  std::int64_t max_splits_;
};

// The input is a vector.
class StringNormalizer {
 public:
  explicit StringNormalizer(const Node& node)
      : mapper_(node.get<std::string>("locale", "")),
        is_case_sensitive_(node.flag("is_case_sensitive")) {
    const auto action = node.get<std::string>("case_change_action", "NONE");
    if (action == "LOWER" || action == "UPPER") {
      target_case_ = action == "LOWER" ? LetterCase::kLower : LetterCase::kUpper;
    } else if (action != "NONE") {
      throw std::invalid_argument("case_change_action is '" + action +
                                  "', expected LOWER, UPPER or NONE");
    }
    std::string buffer;
    for (const std::string& word : node.get<std::vector<std::string>>("stopwords", {})) {
      stopwords_.emplace(fold_case(word, buffer, nullptr));
    }
  }

  void shape(Shapes& shapes) const {
    shapes.output(LITHE_STRING, shapes.input(0, 1).set(0, shapes.data_dependent()));
  }

  void run(Call call, In<String> x, Out<String> y) const {
    const std::span<String> kept = call.scratch<String>(x.size());
    std::int64_t count = 0;
    std::string buffer;
    Poller poller(call);
    for (const String word : x) {
      poller.add_work(1);
      if (!stopwords_.empty() && stopwords_.contains(fold_case(text_of(word), buffer, &poller)))
        continue;
      if (target_case_) mapper_.map(text_of(word), *target_case_, buffer, &poller);
      kept[count++] = target_case_ ? call.string(buffer) : word;
    }
    // If every word is a stop word, the output is one empty string.
    y.allocate({std::max<std::int64_t>(count, 1)});
    poller.for_each_index(count, [&](std::int64_t i) { y[i] = kept[i]; });
  }

 private:
  std::string_view fold_case(std::string_view word, std::string& buffer, Poller* poller) const {
    if (is_case_sensitive_) return word;
    mapper_.map(word, LetterCase::kLower, buffer, poller);
    return buffer;
  }

  CaseMapper mapper_;
  bool is_case_sensitive_;
  std::optional<LetterCase> target_case_;
  std::set<std::string, std::less<>> stopwords_;
};

constexpr std::array kOperators{define<StringEqual>(kDomain, "StringEqual"),
                                define<StringConcat>(kDomain, "StringConcat"),
                                define<StringSplit>(kDomain, "StringSplit"),
                                define<StringNormalizer>(kDomain, "StringNormalizer")};

}  // namespace

Definitions get_string_operators() { return kOperators; }

}  // namespace lithe::standard
