// Prefix and Scatter, whose elements must be stored in order.

#include <algorithm>

#include "core/compiler/codegen/job.h"

namespace lithe::codegen {
namespace {

enum class InnermostLoop : std::uint8_t { kScalar, kVectorized };

// Emits the store for every value of `indices`, in row-major order.
void emit_ordered_loops(Emitter& e, std::span<const Sym> indices, const Store& store,
                        InnermostLoop innermost) {
  if (indices.empty()) return e.store(store);
  const auto emit_iteration = [&](Sym index) {
    emit_ordered_loops(e, indices.subspan(1), substitute_stores({store}, {indices[0]}, {index})[0],
                       innermost);
  };
  if (innermost == InnermostLoop::kVectorized && indices.size() == 1) {
    return e.vector_loop(get_extent(indices[0]), emit_iteration);
  }
  e.polling_loop(get_extent(indices[0]), emit_iteration);
}

Job make_job(const Shape& work_item_shape, const Map& map, const Target& target) {
  const Sym element_count = count_elements(get_extents(map.indices));
  // These loops are often scalar, so an element costs as much as a vector.
  return {.lane_count = target.lane_count(),
          .work_item_shape = work_item_shape,
          .flops = element_count * target.lane_count(),
          .bytes = element_count * 2 * get_byte_width(map.body.dtype()),
          .has_work = less(0, element_count)};
}

}  // namespace

Job make_prefix_job(const Prefix& prefix, Tensor result, const Target& target) {
  const Indices& indices = prefix.terms.indices;
  const Indices outer = slice(indices, 0, prefix.axis);
  const Indices inner = get_loop_indices(slice(indices, prefix.axis, indices.size()));
  const Sym scan_index = indices[prefix.axis];
  const Sym address = flatten_loop_indices(indices);
  const Sym stride = count_elements(get_extents(slice(indices, prefix.axis + 1, indices.size())));
  const Scalar term = prefix.terms.body;
  const Scalar combined = make(prefix.combiner, {result[{address - stride}], term});
  const Store store{result, address, guard(less(0, scan_index), combined, term)};
  const bool is_vectorized = !inner.empty() && inner.back() != scan_index;
  Job job = make_job(get_extents(outer), prefix.terms, target);
  job.emit = [=](Emitter& e, Index work_item) {
    emit_ordered_loops(e, inner, substitute_stores({store}, outer, work_item)[0],
                       is_vectorized ? InnermostLoop::kVectorized : InnermostLoop::kScalar);
  };
  return job;
}

Job make_scatter_job(const Scatter& scatter, Tensor result, const Target& target) {
  const Indices indices = get_loop_indices(scatter.updates.indices);
  const Sym address = flatten(scatter.target_indices, get_extents(scatter.base.indices));
  const Scalar update = scatter.updates.body;
  const Store store{
      result, address,
      scatter.combiner ? make(*scatter.combiner, {result[{address}], update}) : update};
  // Updates cannot collide if they differ in a loop index that is also a target index. A work item
  // has one value of each such leading index, and one block of such a last index.
  const auto is_target_index = [&](Sym x) {
    return std::ranges::contains(scatter.target_indices, x);
  };
  const bool splits_last = !indices.empty() && is_target_index(indices.back());
  const Indices outer(
      indices.begin(),
      std::find_if_not(indices.begin(), indices.end() - splits_last, is_target_index));
  const Sym last_extent = splits_last ? get_extent(indices.back()) : 1;
  const std::int64_t block_size = target::CostModel{target.caches}.get_scatter_block_bytes() / 4;
  Job job = make_job(join({get_extents(outer), {ceil_div(last_extent, block_size)}}),
                     scatter.updates, target);
  job.emit = [=](Emitter& e, Index work_item) {
    Indices inner = slice(indices, outer.size(), indices.size());
    Stores stores = substitute_stores({store}, outer, slice(work_item, 0, outer.size()));
    if (splits_last) {
      const Sym first = work_item.back() * block_size;
      inner.back() = make_index(min(last_extent - first, block_size));
      stores = substitute_stores(stores, {indices.back()}, {first + inner.back()});
    }
    const bool is_vectorized = !inner.empty() && get_stride(stores[0].address, inner.back()) == 1;
    emit_ordered_loops(e, inner, stores[0],
                       is_vectorized ? InnermostLoop::kVectorized : InnermostLoop::kScalar);
  };
  return job;
}

}  // namespace lithe::codegen
