// Operators that return selected indices: NonZero and NonMaxSuppression.
#include <functional>

#include "plugins/standard/interruptible_sort.h"
#include "plugins/standard/operators.h"
#include "plugins/standard/order.h"

namespace lithe::standard {
namespace {

// The input is bool.
struct NonZero {
  void shape(Shapes& shapes) const {
    const auto rank = static_cast<std::int64_t>(shapes.input(0).rank());
    shapes.output(LITHE_INT64, {rank, shapes.data_dependent()});
  }

  void run(Call call, In<bool> mask, Out<std::int64_t> indices) const {
    const In<std::uint8_t> x = mask.as<std::uint8_t>();
    const std::int64_t rank = std::ssize(x.shape());
    std::int64_t count = 0;
    Poller poller(call);
    poller.for_each_block</*kItemsPerStep=*/16>(
        x.size(), [&](std::int64_t begin, std::int64_t end) {
          std::uint32_t block_count = 0;
          for (const std::uint8_t element : std::span(x.data() + begin, x.data() + end))
            block_count += element != 0;
          count += block_count;
        });
    indices.allocate({rank, count});
    if (rank == 0) return;
    const std::int64_t width = x.shape().back();
    std::int64_t* columns = indices.data() + (rank - 1) * count;
    const std::int64_t nonzero_count = count;
    for (std::int64_t row = 0, found = 0; found < nonzero_count; ++row) {
      const std::uint8_t* line = x.data() + row * width;
      poller.for_each_block(width, [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t first = found;
        std::int64_t last = found;
        // Branchless compaction: every column index is stored, and the next one overwrites a
        // zero's.
        for (std::int64_t column = begin; column < end && last < nonzero_count; ++column) {
          columns[last] = column;
          last += line[column] != 0;
        }
        found = last;
        if (last == first || rank == 1) return;
        std::int64_t quotient = row;
        for (std::int64_t axis = rank - 2; axis > 0; --axis) {
          std::fill_n(indices.data() + axis * nonzero_count + first, last - first,
                      quotient % x.shape()[axis]);
          quotient /= x.shape()[axis];
        }
        std::fill_n(indices.data() + first, last - first, quotient);
      });
    }
  }
};

struct Box {
  float top, left, bottom, right, area;

  [[nodiscard]] bool overlaps(const Box& other, float threshold) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (height <= 0 || width <= 0) return false;
    return height * width / (area + other.area - height * width) > threshold;
  }
};

class NonMaxSuppression {
 public:
  explicit NonMaxSuppression(const Node& node) : is_center_format_(node.flag("center_point_box")) {}

  void shape(Shapes& shapes) const {
    const Shape boxes = shapes.input(0, 3);
    const Shape scores = shapes.input(1, 3);
    shapes.require(boxes[2], LITHE_EQUAL, 4, "the last dimension of boxes");
    shapes.require(scores[0], LITHE_EQUAL, boxes[0], "the scores' batch size");
    shapes.require(scores[2], LITHE_EQUAL, boxes[1], "the last dimension of scores");
    shapes.require(boxes[1], LITHE_AT_MOST, UINT32_MAX, "the box count");
    for (std::size_t input = 2; input < shapes.input_count(); ++input) {
      if (!shapes.has_input(input)) continue;
      shapes.require(shapes.input(input).count(), LITHE_EQUAL, 1,
                     "the element count of a threshold or limit input");
    }
    shapes.output(LITHE_INT64, {shapes.data_dependent(), 3});
  }

  void run(Call call, In<float> boxes, In<float> scores,
           std::optional<In<std::int64_t>> max_output_boxes, std::optional<In<float>> iou,
           std::optional<In<float>> score_threshold, Out<std::int64_t> selected) const {
    const std::int64_t class_count = scores.shape()[1];
    const std::int64_t count = scores.shape()[2];
    const std::int64_t limit =
        std::clamp<std::int64_t>(max_output_boxes ? (*max_output_boxes)[0] : 0, 0, count);
    const float threshold = iou ? (*iou)[0] : 0;
    if (!(threshold >= 0 && threshold <= 1)) {
      throw std::invalid_argument("iou_threshold is " + std::to_string(threshold) +
                                  ", expected 0 to 1");
    }
    const std::int64_t groups = limit == 0 ? 0 : scores.shape()[0] * class_count;
    const std::span<std::uint32_t> chosen = call.scratch<std::uint32_t>(groups * limit);
    const std::span<std::int64_t> chosen_counts = call.scratch<std::int64_t>(groups);
    const Work work{.flops = groups * count * 256,
                    .scratch_bytes = count * 8 + limit * std::int64_t{sizeof(Box)}};
    call.parallel_for(groups, work, [&](std::int64_t begin, std::int64_t end, void* scratch) {
      Poller poller(call);
      auto* heap = static_cast<std::uint64_t*>(scratch);
      auto* kept = reinterpret_cast<Box*>(heap + count);
      for (std::int64_t group = begin; group < end; ++group) {
        std::int64_t candidate_count = 0;
        poller.for_each_index(count, [&](std::int64_t i) {
          const float score = scores[group * count + i];
          if (score_threshold && !(score > (*score_threshold)[0])) return;
          heap[candidate_count++] = make_entry<std::uint64_t>(~to_order_key(score), i);
        });
        // A heap, since the limit is usually reached long before the last candidate.
        make_min_heap(std::span(heap, candidate_count), poller);
        std::int64_t found = 0;
        for (; candidate_count > 0 && found < limit;
             std::pop_heap(heap, heap + candidate_count--, std::greater())) {
          poller.add_work(found + std::bit_width<std::uint64_t>(candidate_count));
          const std::int64_t index = get_entry_index(*heap);
          const Box box = read_box(&boxes[(group / class_count * count + index) * 4]);
          const auto suppresses = [&](const Box& other) { return box.overlaps(other, threshold); };
          if (std::any_of(kept, kept + found, suppresses)) continue;
          kept[found] = box;
          chosen[group * limit + found++] = index;
        }
        chosen_counts[group] = found;
      }
    });
    Poller poller(call);
    std::int64_t selected_count = 0;
    poller.for_each_index(groups,
                          [&](std::int64_t group) { selected_count += chosen_counts[group]; });
    selected.allocate({selected_count, 3});
    std::int64_t* next = selected.data();
    for (std::int64_t group = 0; group < groups; ++group) {
      for (const std::int64_t index : chosen.subspan(group * limit, chosen_counts[group])) {
        const std::array triple{group / class_count, group % class_count, index};
        next = std::ranges::copy(triple, next).out;
      }
      poller.add_work(1 + chosen_counts[group]);
    }
  }

 private:
  [[nodiscard]] Box read_box(const float* p) const {
    if (is_center_format_) {
      return {p[1] - p[3] / 2, p[0] - p[2] / 2, p[1] + p[3] / 2, p[0] + p[2] / 2, p[2] * p[3]};
    }
    const auto [top, bottom] = std::minmax(p[0], p[2]);
    const auto [left, right] = std::minmax(p[1], p[3]);
    return {top, left, bottom, right, (bottom - top) * (right - left)};
  }

  bool is_center_format_;
};

constexpr std::array kOperators{define<NonZero>(kDomain, "NonZero"),
                                define<NonMaxSuppression>(kDomain, "NonMaxSuppression")};

}  // namespace

Definitions get_selection_operators() { return kOperators; }

}  // namespace lithe::standard
