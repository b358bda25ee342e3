// TfIdfVectorizer.
#include <unordered_map>

#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A token is the bytes of a string or of an int64.
std::string_view get_token(In<> tokens, std::int64_t index) {
  if (tokens.dtype() == LITHE_STRING) return text_of(tokens.as<String>()[index]);
  return {reinterpret_cast<const char*>(&tokens.as<std::int64_t>()[index]), sizeof(std::int64_t)};
}

// The input is a string or int64 matrix.
class TfIdfVectorizer {
 public:
  explicit TfIdfVectorizer(const Node& node)
      : min_gram_length_(node.get<std::int64_t>("min_gram_length")),
        max_gram_length_(node.get<std::int64_t>("max_gram_length")),
        max_skip_(node.get<std::int64_t>("max_skip_count")),
        columns_(node.get<std::vector<std::int64_t>>("ngram_indexes")),
        weights_(node.get<std::vector<float>>("weights", {})) {
    const auto mode = node.get<std::string>("mode");
    require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode must be TF, IDF or TFIDF");
    require(min_gram_length_ >= 1 && min_gram_length_ <= max_gram_length_,
            "min_gram_length must be from 1 to max_gram_length");
    require(max_skip_ >= 0, "max_skip_count must not be negative");
    require(!columns_.empty() && std::ranges::min(columns_) >= 0 &&
                std::ranges::max(columns_) < INT64_MAX,
            "ngram_indexes must be a nonempty list of nonnegative indices");
    require(weights_.empty() || weights_.size() == columns_.size(),
            "weights must be as long as ngram_indexes");
    is_binary_ = mode == "IDF";
    if (mode == "TF" || weights_.empty()) weights_.assign(columns_.size(), 1);
    width_ = std::ranges::max(columns_) + 1;

    const LitheTensor* pool = node.find("pool_strings");
    if (pool == nullptr || pool->count == 0) pool = node.find("pool_int64s");
    require(pool != nullptr && (pool->dtype == LITHE_STRING || pool->dtype == LITHE_INT64),
            "expected the attribute pool_strings or pool_int64s");
    dtype_ = pool->dtype;
    add_ngrams(In<>(pool), node.get<std::vector<std::int64_t>>("ngram_counts"));
  }

  void shape(Shapes& shapes) const {
    Shape x = shapes.input(0, 2);
    require(x.dtype() == dtype_, "the input and the pool must both be strings or both be integers");
    shapes.output(LITHE_FLOAT32, x.set(1, width_));
  }

  void run(Call call, In<> x, Out<float> y) const {
    const std::int64_t length = x.shape()[1];
    const Work work{.flops = x.size() * 1024, .bytes = y.size() * 4};
    call.parallel_for(x.shape()[0], work, [&](std::int64_t begin, std::int64_t end, void*) {
      Poller poller(call);
      for (std::int64_t row = begin; row < end; ++row) {
        float* features = y.data() + row * width_;
        poller.fill(features, width_, 0.0F);
        for (std::int64_t skip = 0; skip <= std::min(max_skip_, length); ++skip) {
          for (std::int64_t start = 0; start < length; ++start) {
            count_ngrams_at(x, row * length + start, (row + 1) * length, skip, features, poller);
          }
        }
      }
    });
  }

 private:
  // A trie: an edge maps a prefix id and a token to the id of the longer prefix. The root has id 0.
  using Edge = std::pair<std::size_t, std::string_view>;
  struct EdgeHash {
    std::size_t operator()(const Edge& edge) const {
      return std::hash<std::string_view>()(edge.second) + edge.first;
    }
  };
  static constexpr std::size_t kNoNgram = SIZE_MAX;

  void add_ngrams(In<> pool, std::vector<std::int64_t> starts) {
    starts.push_back(pool.size());
    require(std::ranges::is_sorted(starts) && starts.front() >= 0,
            "ngram_counts must be nondecreasing offsets into the pool");
    std::size_t ngram = 0;
    for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
      require((starts[n] - starts[n - 1]) % n == 0, "the pool must contain complete n-grams");
      for (std::int64_t index = starts[n - 1]; index < starts[n]; ++ngram) {
        std::size_t prefix = 0;
        for (const std::int64_t end = index + n; index < end; ++index) {
          prefix =
              edges_.try_emplace({prefix, get_token(pool, index)}, edges_.size() + 1).first->second;
        }
        ngrams_.resize(edges_.size() + 1, kNoNgram);
        ngrams_[prefix] = ngram;
      }
    }
    require(ngram <= columns_.size(), "ngram_indexes must have an index for each n-gram");
  }

  void count_ngrams_at(In<> x, std::int64_t index, std::int64_t end, std::int64_t skip,
                       float* features, Poller& poller) const {
    std::size_t prefix = 0;
    for (std::int64_t n = 1; n <= max_gram_length_ && index < end; ++n, index += skip + 1) {
      const std::string_view token = get_token(x, index);
      poller.add_string_work(token.size());
      const auto edge = edges_.find({prefix, token});
      if (edge == edges_.end()) return;
      prefix = edge->second;
      const std::size_t ngram = ngrams_[prefix];
      // Unigrams are counted only at skip 0, since they are the same at every skip.
      if (ngram == kNoNgram || n < min_gram_length_ || (n == 1 && skip > 0)) continue;
      float& feature = features[columns_[ngram]];
      feature = (is_binary_ ? 0 : feature) + weights_[ngram];
    }
  }

  std::int64_t min_gram_length_;
  std::int64_t max_gram_length_;
  std::int64_t max_skip_;
  std::vector<std::int64_t> columns_;  // by n-gram
  std::vector<float> weights_;         // by n-gram
  bool is_binary_;
  std::int64_t width_;
  std::int32_t dtype_;
  std::unordered_map<Edge, std::size_t, EdgeHash> edges_;
  std::vector<std::size_t> ngrams_;  // by prefix
};

constexpr std::array kOperators{define<TfIdfVectorizer>(kDomain, "TfIdfVectorizer")};

}  // namespace

Definitions get_ngram_operators() { return kOperators; }

}  // namespace lithe::standard
