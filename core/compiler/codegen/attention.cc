// Attention: two GEMMs around an online softmax, for each block of keys.
//
// The lanes run along the queries. Keys and values are then only broadcast, so they are read in
// place whatever their layout or dtype, and the softmax needs no reduction across lanes. In return,
// the queries and the results are transposed.

#include <algorithm>
#include <limits>

#include "core/compiler/codegen/job.h"
#include "core/compiler/codegen/microkernel.h"
#include "core/compiler/target/attention_schedule.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::codegen {
namespace {

using enum ScalarOp;

// Of the indices that neither the keys nor the values depend on, the one with the largest extent.
Sym find_query_index(Scalar attention, Scalar scores, Index candidates) {
  const auto get_size = [](Sym x) { return x.constant() ? 0 : estimate(get_extent(x)); };
  Sym query;
  for (const Sym index : candidates) {
    const bool is_query =
        !attention.operand(1).depends_on(index) && !scores.operand(1).depends_on(index);
    if (is_query && get_size(index) >= get_size(query)) query = index;
  }
  return query;
}

class AttentionGenerator {
 public:
  AttentionGenerator(const Stage& stage, const Target& target, target::GemmKind kind)
      : attention_(find_nodes(kAttention, stage.store.value)[0]),
        contraction_(find_nodes(kContract, attention_)[0]),
        store_(stage.store),
        batch_(get_loop_indices(stage.indices)),
        feature_(batch_.back()),
        query_(find_query_index(attention_, contraction_, slice(batch_, 0, batch_.size() - 1))),
        schedule_(select_attention_schedule(get_extent(query_), get_extent(key()), target, kind)) {
    std::erase_if(batch_, [&](Sym index) { return index == query_ || index == feature_; });
    const Sym query_count = schedule_.query_tile_count * nr();
    queries_ = make_buffer(DType::kF32, get_padded_extent(k()) * query_count);
    scores_ = make_buffer(DType::kF32, schedule_.key_block_size * nr());
    accumulators_ = make_buffer(DType::kF32, get_padded_extent(feature_) * query_count);
    statistics_ = make_buffer(DType::kF32, 2 * query_count);
    result_rows_ = make_buffer(DType::kF32, get_padded_extent(feature_) * lane_count());
  }

  [[nodiscard]] Job make_job() const {
    const Sym head_count = count_elements(get_extents(batch_));
    const Sym head_sizes = get_extent(k()) + get_extent(feature_);
    const Sym query_block_count = ceil_div(get_extent(query_), schedule_.query_tile_count * nr());
    return {.lane_count = lane_count(),
            .work_item_shape = join({get_extents(batch_), {query_block_count}}),
            .flops = head_count * get_extent(query_) * get_extent(key()) * head_sizes * 2,
            .bytes = head_count * (get_extent(query_) + get_extent(key())) * head_sizes * 4,
            .scratch_buffers = {queries_, scores_, accumulators_, statistics_, result_rows_},
            .emit = [self = *this](Emitter& e, Index work_item) { self.emit(e, work_item); },
            .has_work = less(0, get_extent(feature_)),
            .condition = schedule_.condition};
  }

 private:
  // NR consecutive queries.
  struct QueryTile {
    Indices batch;
    Sym first_query;
    Sym index;  // within the work item
  };

  // A range of keys, or of the rows of a scratch buffer, each of which has NR elements.
  struct RowRange {
    Sym first;
    Sym count;
  };

  [[nodiscard]] Sym key() const { return attention_->syms[0]; }
  [[nodiscard]] Sym k() const { return contraction_->syms[0]; }
  [[nodiscard]] int lane_count() const { return schedule_.lane_count; }
  [[nodiscard]] int nr() const { return schedule_.nr(); }
  [[nodiscard]] int nr_vectors() const { return schedule_.tile.nr_vectors; }
  [[nodiscard]] Sym get_padded_extent(Sym index) const {
    return ceil_div(get_extent(index), lane_count()) * lane_count();
  }
  [[nodiscard]] Sym get_scratch_address(const Emitter& e, Sym row, Sym vector) const {
    return row * nr() + vector * lane_count() + e.lane();
  }
  [[nodiscard]] RowRange get_query_rows(const QueryTile& tile) const {
    return {tile.index * get_padded_extent(k()), get_extent(k())};
  }
  [[nodiscard]] RowRange get_accumulator_rows(const QueryTile& tile) const {
    return {tile.index * get_padded_extent(feature_), get_extent(feature_)};
  }

  void emit(Emitter& e, Index work_item) const {
    const Indices batch = slice(work_item, 0, batch_.size());
    const Sym max_tile_count = schedule_.query_tile_count;
    const Sym first_query = work_item.back() * max_tile_count * nr();
    const Sym remaining = ceil_div(get_extent(query_) - first_query, nr());
    const Sym tile_count = max_tile_count == 1 ? 1
                                               : e.let(min(remaining, max_tile_count),
                                                       max_tile_count.range().high + 1);
    const auto for_each_query_tile = [&](const std::function<void(const QueryTile&)>& body) {
      e.loop(tile_count, [&](Sym index) { body({batch, first_query + index * nr(), index}); });
    };
    for_each_query_tile([&](const QueryTile& tile) { initialize(e, tile); });
    const Sym key_count = get_extent(key());
    const std::int64_t block_size = schedule_.key_block_size;
    e.loop(ceil_div(key_count, block_size), [&](Sym block) {
      const Sym first = block * block_size;
      const RowRange keys{first, e.let(min(key_count - first, block_size), block_size + 1)};
      e.add_work(keys.count * tile_count * nr());
      for_each_query_tile([&](const QueryTile& tile) {
        multiply_keys(e, tile, keys);
        update_softmax(e, tile, keys);
        multiply_values(e, tile, keys);
      });
    });
    for_each_query_tile([&](const QueryTile& tile) { store_results(e, tile); });
  }

  void initialize(Emitter& e, const QueryTile& tile) const {
    load_queries(e, tile);
    const Scalar zero = literal(DType::kF32, 0);
    e.loop(get_padded_extent(feature_) * nr_vectors(), [&](Sym vector) {
      e.store(
          {accumulators_, get_scratch_address(e, get_accumulator_rows(tile).first, vector), zero});
    });
    // A finite initial maximum avoids inf - inf for a key block that is fully masked.
    Scalars statistics(nr_vectors(), literal(DType::kF32, std::numeric_limits<float>::lowest()));
    statistics.resize(2 * statistics.size(), zero);
    store_statistics(e, tile, statistics);
  }

  void load_queries(Emitter& e, const QueryTile& tile) const {
    const Scalar element =
        cast(substitute(contraction_.operand(0), batch_, tile.batch), DType::kF32);
    const Sym head_size = get_extent(k());
    e.loop(Sym(nr_vectors()), [&](Sym vector) {
      e.loop(ceil_div(head_size, lane_count()), [&](Sym chunk) {
        const Sym k_index = chunk * lane_count() + e.lane();
        const Sym is_in_bounds = head_size % lane_count() == 0 ? 1 : less(k_index, head_size);
        Scalars rows;
        for (int row = 0; row < lane_count(); ++row) {
          // The lanes past the last query repeat it.
          const Sym query =
              min(tile.first_query + vector * lane_count() + row, get_extent(query_) - 1);
          rows.push_back(guard(
              is_in_bounds, substitute(element, Indices{query_, k()}, Indices{query, k_index}), 0));
        }
        const Sym first_row = get_query_rows(tile).first + chunk * lane_count();
        Stores stores;
        for (const auto [i, column] : std::views::enumerate(e.transpose(rows))) {
          stores.push_back({queries_, get_scratch_address(e, first_row + i, vector), column});
        }
        e.store(stores);
      });
    });
  }

  struct ScratchRows {
    Tensor buffer;
    RowRange rows;
  };

  // result[row] = Σ load_lhs(row, k) * rhs[k], or adds that.
  void emit_gemm(Emitter& e, const ScratchRows& result, StoreMode mode,
                 const std::function<Scalar(Sym row, Sym k)>& load_lhs,
                 const ScratchRows& rhs) const {
    const Sym k_index = make_index(kMaxExtent);
    Tile tile{.microkernel = schedule_.microkernel, .k_loops = {{k_index, rhs.rows.count}}};
    for (int v = 0; v < nr_vectors(); ++v) {
      tile.rhs.push_back(rhs.buffer[{get_scratch_address(e, rhs.rows.first + k_index, v)}]);
    }
    for_each_tile(e, result.rows.count, schedule_.tile.mr, [&](const TileRows& rows) {
      tile.lhs.clear();
      for (int row = 0; row < rows.count; ++row) tile.lhs.push_back(load_lhs(rows[row], k_index));
      store_vectors(e, emit_microkernel(e, tile, DType::kF32), result.buffer,
                    (result.rows.first + rows.first) * nr_vectors(), mode);
    });
  }

  void multiply_keys(Emitter& e, const QueryTile& tile, RowRange keys) const {
    const auto load_key = [&](Sym row, Sym k_index) {
      return substitute(contraction_.operand(1), join({batch_, {key(), k()}}),
                        join({tile.batch, {keys.first + row, k_index}}));
    };
    emit_gemm(e, {scores_, {0, keys.count}}, StoreMode::kOverwrite, load_key,
              {queries_, get_query_rows(tile)});
  }

  void multiply_values(Emitter& e, const QueryTile& tile, RowRange keys) const {
    const auto load_value = [&](Sym row, Sym k_index) {
      return substitute(attention_.operand(1), join({batch_, {key(), feature_}}),
                        join({tile.batch, {keys.first + k_index, row}}));
    };
    emit_gemm(e, {accumulators_, get_accumulator_rows(tile)}, StoreMode::kAccumulate, load_value,
              {scores_, {0, keys.count}});
  }

  [[nodiscard]] Scalars load_statistics(Emitter& e, const QueryTile& tile) const {
    Scalars statistics;
    for (int v = 0; v < 2 * nr_vectors(); ++v) {
      statistics.push_back(statistics_[{get_scratch_address(e, tile.index * 2, v)}]);
    }
    return e.let(statistics);
  }

  void store_statistics(Emitter& e, const QueryTile& tile, const Scalars& statistics) const {
    store_vectors(e, statistics, statistics_, tile.index * 2 * nr_vectors(), StoreMode::kOverwrite);
  }

  // Applies the scale and the mask to the block's scores in place, and returns the running maxima.
  [[nodiscard]] Scalars finish_scores(Emitter& e, const QueryTile& tile, RowRange keys,
                                      const Scalars& old_maxima) const {
    const Sym address = make_index(scores_.shape()[0]);
    const Scalar score = cast(replace(attention_.operand(0), contraction_,
                                      cast(scores_[{address}], contraction_.dtype())),
                              DType::kF32);
    const Indices from = join({batch_, {query_, key(), address}});
    return e.loop(keys.count, old_maxima, Emitter::Carried::kVectors, [&](Sym row, Scalars maxima) {
      for (auto [v, maximum] : std::views::enumerate(maxima)) {
        const Sym query = tile.first_query + v * lane_count() + e.lane();
        const Sym is_in_bounds = score.depends_on(query_) ? less(query, get_extent(query_)) : 1;
        const Indices to =
            join({tile.batch, {query, keys.first + row, get_scratch_address(e, row, v)}});
        const Scalar value = e.let(guard(is_in_bounds, substitute(score, from, to), 0));
        e.store({scores_, to.back(), value});
        // This ignores a NaN, which reaches the result through its own weight.
        maximum = select(less(maximum, value), value, maximum);
      }
      return maxima;
    });
  }

  // Replaces each of the block's scores by exp(score - maximum), and adds those to `sums`.
  [[nodiscard]] Scalars exponentiate_scores(Emitter& e, Sym key_count, const Scalars& maxima,
                                            Scalars sums) const {
    const auto emit_rows = [&](Sym first_row, int row_count, Scalars row_sums) {
      Scalars weights;
      for (int i = 0; i < row_count * nr_vectors(); ++i) {
        weights.push_back(
            exp(scores_[{get_scratch_address(e, first_row, i)}] - maxima[i % nr_vectors()]));
      }
      for (const auto [i, weight] : std::views::enumerate(e.let(weights))) {
        e.store({scores_, get_scratch_address(e, first_row, i), weight});
        row_sums[i % nr_vectors()] = row_sums[i % nr_vectors()] + weight;
      }
      return row_sums;
    };
    const int row_count =
        std::max(target::select_interleave_count(exp(maxima[0])) / nr_vectors(), 1);
    sums = e.loop(key_count / row_count, sums, Emitter::Carried::kVectors,
                  [&](Sym i, const Scalars& x) { return emit_rows(i * row_count, row_count, x); });
    const LoopRange remainder(key_count - key_count % row_count, key_count,
                              schedule_.key_block_size);
    return e.loop(remainder, sums, Emitter::Carried::kVectors,
                  [&](Sym row, const Scalars& x) { return emit_rows(row, 1, x); });
  }

  // Turns a block's scores into weights, and rescales the results of the earlier blocks.
  void update_softmax(Emitter& e, const QueryTile& tile, RowRange keys) const {
    const Scalars old_statistics = load_statistics(e, tile);
    const Scalars old_maxima(old_statistics.begin(), old_statistics.begin() + nr_vectors());
    Scalars statistics = finish_scores(e, tile, keys, old_maxima);
    Scalars factors;
    Scalars sums;
    for (int v = 0; v < nr_vectors(); ++v) {
      factors.push_back(e.let(exp(old_maxima[v] - statistics[v])));
      sums.push_back(old_statistics[nr_vectors() + v] * factors[v]);
    }
    e.when(less(0, keys.first), [&] {
      const RowRange rows = get_accumulator_rows(tile);
      e.loop(rows.count, [&](Sym row) {
        for (const auto [v, factor] : std::views::enumerate(factors)) {
          const Sym address = get_scratch_address(e, rows.first + row, v);
          e.store({accumulators_, address, accumulators_[{address}] * factor});
        }
      });
    });
    statistics.append_range(exponentiate_scores(e, keys.count, statistics, sums));
    store_statistics(e, tile, statistics);
  }

  // Normalizes the accumulators of one vector of queries, and transposes them into `result_rows_`.
  void transpose_results(Emitter& e, const QueryTile& tile, Sym vector) const {
    // Without keys, the result is the empty sum.
    const Scalar has_keys = integer(less(0, get_extent(key())), DType::kBool);
    const Scalar sum = statistics_[{get_scratch_address(e, tile.index * 2 + 1, vector)}];
    const Scalar scale = e.let(select(has_keys, 1 / sum, 0));
    e.loop(ceil_div(get_extent(feature_), lane_count()), [&](Sym chunk) {
      const Sym first_row = get_accumulator_rows(tile).first + chunk * lane_count();
      Scalars columns;
      for (int i = 0; i < lane_count(); ++i) {
        columns.push_back(accumulators_[{get_scratch_address(e, first_row + i, vector)}] * scale);
      }
      Stores stores;
      for (const auto [i, row] : std::views::enumerate(e.transpose(columns))) {
        stores.push_back(
            {result_rows_, i * get_padded_extent(feature_) + chunk * lane_count() + e.lane(), row});
      }
      e.store(stores);
    });
  }

  void store_results(Emitter& e, const QueryTile& tile) const {
    const Sym address = make_index(result_rows_.shape()[0]);
    const Scalar value =
        replace(store_.value, attention_, cast(result_rows_[{address}], attention_.dtype()));
    const Indices from = join({batch_, {query_, feature_, address}});
    e.loop(Sym(nr_vectors()), [&](Sym vector) {
      transpose_results(e, tile, vector);
      const Sym first = tile.first_query + vector * lane_count();
      e.loop({0, min(get_extent(query_) - first, lane_count()), lane_count()}, [&](Sym row) {
        e.vector_loop(get_extent(feature_), [&](Sym feature) {
          const Indices to = join(
              {tile.batch, {first + row, feature, row * get_padded_extent(feature_) + feature}});
          e.store(
              {store_.buffer, substitute(store_.address, from, to), substitute(value, from, to)});
        });
      });
    });
  }

  Scalar attention_;
  Scalar contraction_;  // of the queries and the keys
  Store store_;
  Indices batch_;
  Sym feature_;
  Sym query_;
  target::AttentionSchedule schedule_;
  Tensor queries_;       // [query tile][K][query]
  Tensor scores_;        // [key][query]
  Tensor accumulators_;  // [query tile][feature][query]
  Tensor statistics_;    // [query tile][the maximum score, the sum of the weights][query]
  Tensor result_rows_;   // [query][feature], for one vector of queries
};

}  // namespace

Job make_attention_job(const Stage& stage, const Target& target, target::GemmKind kind) {
  return AttentionGenerator(stage, target, kind).make_job();
}

}  // namespace lithe::codegen
