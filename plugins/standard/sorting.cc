// TopK and Unique.
#include <bit>
#include <cmath>

#include "plugins/standard/interruptible_sort.h"
#include "plugins/standard/mix_bits.h"
#include "plugins/standard/operators.h"
#include "plugins/standard/order.h"

namespace lithe::standard {
namespace {

// The compiler upcasts the other dtypes.
template <class Visitor>
void dispatch_ordered(std::int32_t dtype, Visitor visit) {
  dispatch<float, double, std::int32_t, std::int64_t, std::uint32_t, std::uint64_t>(dtype, visit);
}

// Selects the `k` smallest inserted entries. Up to kMaxSortedCount, they are kept sorted by
// insertion. For a larger `k`, 2k entries are buffered and then pruned to `k`, in amortized linear
// time.
template <class Entry>
class SmallestEntries {
 public:
  static constexpr std::int64_t kMaxSortedCount = 24;

  SmallestEntries(Entry* buffer, std::int64_t k, Poller& poller)
      : buffer_(buffer), k_(k), poller_(poller) {
    if (k <= kMaxSortedCount) std::fill_n(buffer, k, bound_);
  }

  // Only an entry below this can be among the smallest.
  [[nodiscard]] Entry bound() const { return bound_; }

  void insert(Entry entry) {
    if (k_ <= kMaxSortedCount) {
      // Branchless, because a data-dependent branch would be mispredicted half of the time.
      for (Entry& kept : std::span(buffer_, k_)) {
        const Entry smaller = entry < kept ? entry : kept;
        entry ^= kept ^ smaller;
        kept = smaller;
      }
      bound_ = buffer_[k_ - 1];
    } else {
      buffer_[count_++] = entry;
      if (count_ == 2 * k_) prune();
    }
  }

  void sort() {
    if (k_ <= kMaxSortedCount) return;
    if (count_ > k_) prune();
    sort_entries(std::span(buffer_, k_), poller_);
  }

 private:
  void prune() {
    select_entry(std::span(buffer_, count_), k_ - 1, poller_);
    bound_ = buffer_[k_ - 1];
    count_ = k_;
  }

  Entry* buffer_;
  std::int64_t k_;
  Poller& poller_;
  std::int64_t count_ = 0;
  Entry bound_ = ~Entry{0};
};

// The result is always sorted, which `sorted = 0` allows.
class TopK {
 public:
  explicit TopK(const Node& node)
      : axis_(node.get<std::int64_t>("axis", -1)), largest_(node.flag("largest", true)) {}

  void shape(Shapes& shapes) const {
    Shape x = shapes.input(0);
    dispatch_ordered(x.dtype(), [](auto) {});
    const Dim k = shapes.element(1);
    shapes.require(k, LITHE_AT_LEAST, 0, "k");
    shapes.require(k, LITHE_AT_MOST, x[axis_], "k");
    shapes.output(x.dtype(), x.set(axis_, k));
    shapes.output(LITHE_INT64, x);
  }

  void run(Call call, In<> x, In<std::int64_t> k, Out<> values, Out<std::int64_t> indices) const {
    if (values.size() == 0) return;
    const AxisSplit split_shape(x.shape(), axis_);
    dispatch_ordered(x.dtype(), [&]<class T>(T) {
      if constexpr (sizeof(T) == 4) {
        if (split_shape.length < UINT32_MAX) {
          return select<std::uint64_t>(call, split_shape, k[0], x.as<T>().data(),
                                       values.as<T>().data(), indices.data());
        }
      }
      select<WideEntry>(call, split_shape, k[0], x.as<T>().data(), values.as<T>().data(),
                        indices.data());
    });
  }

 private:
  static constexpr std::int64_t kBlockLength = 16;

  // Whether no element of `block` ranks above `limit`. Branchless, so that it vectorizes.
  template <class T>
  [[nodiscard]] bool can_skip_block(const T* block, T limit) const {
    int rejected_count = 0;
    if (largest_) {
      for (std::int64_t i = 0; i < kBlockLength; ++i) rejected_count += block[i] <= limit;
    } else {
      for (std::int64_t i = 0; i < kBlockLength; ++i) rejected_count += block[i] >= limit;
    }
    return rejected_count == kBlockLength;
  }

  template <class Entry, class T>
  void select(Call call, const AxisSplit& split_shape, std::int64_t k, const T* x, T* values,
              std::int64_t* indices) const {
    const std::int64_t length = split_shape.length;
    const std::int64_t stride = split_shape.inner;
    const std::int64_t rows = split_shape.outer * stride;
    const auto flip = largest_ ? ~decltype(to_order_key(T())){0} : 0;
    const Work work{.flops = rows * (16 * length + 256 * k * std::ilogb(2 * length)),
                    .scratch_bytes = std::min(2 * k, length) * std::int64_t{sizeof(Entry)}};
    call.parallel_for(rows, work, [&](std::int64_t begin, std::int64_t end, void* scratch) {
      Poller poller(call);
      auto* buffer = static_cast<Entry*>(scratch);
      for (std::int64_t row = begin; row < end; ++row) {
        const T* line = x + row / stride * length * stride + row % stride;
        SmallestEntries<Entry> best(buffer, k, poller);
        for (std::int64_t start = 0; start < length; start += kBlockLength) {
          if (start % Poller::kStepsPerPoll == 0)
            poller.add_work(std::min(length - start, Poller::kStepsPerPoll));
          const std::int64_t stop = std::min(start + kBlockLength, length);
          if (stride == 1 && stop - start == kBlockLength && best.bound() != ~Entry{0} &&
              can_skip_block(line + start, line[get_entry_index(best.bound())])) {
            continue;
          }
          std::array<Entry, kBlockLength> candidates;
          std::size_t count = 0;
          for (std::int64_t i = start; i < stop; ++i) {
            candidates[count] = make_entry<Entry>(to_order_key(line[i * stride]) ^ flip, i);
            count += candidates[count] < best.bound();
          }
          for (const Entry entry : std::span(candidates).first(count)) best.insert(entry);
        }
        best.sort();
        const std::int64_t first_offset = row / stride * k * stride + row % stride;
        poller.for_each_index(k, [&](std::int64_t i) {
          const std::int64_t index = get_entry_index(buffer[i]);
          indices[first_offset + i * stride] = index;
          values[first_offset + i * stride] = line[index * stride];
        });
      }
    });
  }

  std::int64_t axis_;
  bool largest_;
};

// Sorts `entries` by key, and those with equal keys by `is_less` of their indices. A key is a
// prefix of the value, so most comparisons read no other memory. `is_less` must account for its
// work.
template <class Less>
void sort_by_prefix(std::span<WideEntry> entries, Poller& poller, Less is_less) {
  sort_entries(entries, poller);
  for (auto first = entries.begin(), last = first; first != entries.end(); first = last) {
    for (; last != entries.end() && *last >> 64U == *first >> 64U; ++last) poller.add_work(1);
    std::sort(first, last, [&](WideEntry a, WideEntry b) {
      return is_less(get_entry_index(a), get_entry_index(b));
    });
  }
}

// The first 8 bytes of `text`, zero-padded, as a big-endian integer.
std::uint64_t get_prefix_key(std::string_view text) {
  std::array<char, sizeof(std::uint64_t)> bytes{};
  text.copy(bytes.data(), bytes.size());
  return std::byteswap(std::bit_cast<std::uint64_t>(bytes));
}

// Finds the unique rows of a matrix. It returns the last three ONNX outputs; the first is a gather
// by `first_indices`.
class Unique {
 public:
  explicit Unique(const Node& node) : sorted_(node.flag("sorted", true)) {}

  void shape(Shapes& shapes) const {
    const Shape x = shapes.input(0, 2);
    if (x.dtype() != LITHE_STRING) dispatch_ordered(x.dtype(), [](auto) {});
    const Dim groups = shapes.data_dependent();
    shapes.output(LITHE_INT64, {groups});
    shapes.output(LITHE_INT64, {x[0]});
    shapes.output(LITHE_INT64, {groups});
  }

  void run(Call call, In<> x, Out<std::int64_t> first_indices, Out<std::int64_t> inverse,
           Out<std::int64_t> counts) const {
    const std::int64_t rows = x.shape()[0];
    const std::int64_t width = x.shape()[1];
    Poller poller(call);
    const std::span<const std::uint64_t> keys = compute_keys(call, x, poller);
    const auto get_row = [&](std::int64_t row) { return keys.subspan(row * width, width); };

    // A hash table maps each row to its first occurrence, so that only distinct rows are sorted.
    const std::span<std::int64_t> table =
        call.scratch<std::int64_t>(std::bit_ceil<std::size_t>(2 * rows));
    const std::span<WideEntry> distinct = call.scratch<WideEntry>(rows);
    poller.fill(table.data(), std::ssize(table), std::int64_t{-1});
    std::int64_t groups = 0;
    poller.for_each_index(rows, [&](std::int64_t row) {
      std::uint64_t hash = hash_row(get_row(row), poller);
      std::int64_t* slot = &table[hash & (table.size() - 1)];
      while (*slot >= 0 && !std::ranges::equal(get_row(*slot), get_row(row))) {
        slot = &table[++hash & (table.size() - 1)];
        poller.add_work(width);
      }
      if (*slot < 0) {
        *slot = row;
        distinct[groups++] = make_entry<WideEntry>(width == 0 ? 0 : keys[row * width], row);
      }
      inverse[row] = *slot;
    });
    if (sorted_ && width == 1) {
      sort_entries(distinct.first(groups), poller);
    } else if (sorted_) {
      sort_by_prefix(distinct.first(groups), poller, [&](std::int64_t a, std::int64_t b) {
        const auto left = get_row(a);
        const auto [left_key, right_key] = std::ranges::mismatch(left, get_row(b));
        poller.add_work(left_key - left.begin());
        return left_key != left.end() && *left_key < *right_key;
      });
    }

    first_indices.allocate({groups});
    counts.allocate({groups});
    const std::span<std::int64_t> group_of_first = table;
    poller.for_each_index(groups, [&](std::int64_t group) {
      first_indices[group] = get_entry_index(distinct[group]);
      group_of_first[first_indices[group]] = group;
      counts[group] = 0;
    });
    poller.for_each_index(rows, [&](std::int64_t row) {
      inverse[row] = group_of_first[inverse[row]];
      ++counts[inverse[row]];
    });
  }

 private:
  static constexpr std::uint64_t kColumnSalt = 0x9e3779b97f4a7c15;  // 2^64 / the golden ratio

  static std::uint64_t hash_row(std::span<const std::uint64_t> row, Poller& poller) {
    if (row.size() == 1) return mix_bits(row[0]);
    std::uint64_t hash = 0;
    // The terms are independent, so that their multiplications overlap.
    poller.for_each_index(std::ssize(row),
                          [&](std::int64_t i) { hash += mix_bits(row[i] + i * kColumnSalt); });
    return hash;
  }

  static std::span<const std::uint64_t> compute_keys(Call call, In<> x, Poller& poller) {
    const std::span<std::uint64_t> keys = call.scratch<std::uint64_t>(x.size());
    if (x.dtype() != LITHE_STRING) {
      dispatch_ordered(x.dtype(), [&]<class T>(T) {
        const T* values = x.as<T>().data();
        poller.for_each_index(x.size(), [&](std::int64_t i) { keys[i] = to_order_key(values[i]); });
      });
      return keys;
    }
    // A string's key is its rank in sorted order.
    const auto text = [&](std::int64_t i) { return text_of(x.as<String>()[i]); };
    const std::span<WideEntry> order = call.scratch<WideEntry>(x.size());
    poller.for_each_index(x.size(), [&](std::int64_t i) {
      order[i] = make_entry<WideEntry>(get_prefix_key(text(i)), i);
    });
    sort_by_prefix(order, poller, [&](std::int64_t a, std::int64_t b) {
      const std::string_view left = text(a);
      poller.add_string_work(left.size());
      return left < text(b);
    });
    for (std::int64_t rank = 0, previous = 0; rank < x.size(); ++rank) {
      const std::int64_t index = get_entry_index(order[rank]);
      keys[index] = rank > 0 && text(index) == text(previous) ? keys[previous] : rank;
      previous = index;
      poller.add_string_work(text(index).size());
    }
    return keys;
  }

  bool sorted_;
};

constexpr std::array kOperators{define<TopK>(kDomain, "TopK"), define<Unique>(kDomain, "Unique")};

}  // namespace

Definitions get_sorting_operators() { return kOperators; }

}  // namespace lithe::standard
