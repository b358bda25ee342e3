// Reductions. Those over the same indices, which unrolling creates, share one set of loops.

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/compiler/codegen/emitter.h"
#include "core/compiler/codegen/interior.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::codegen {
namespace {

using enum ScalarOp;

// A long float sum loses its small terms, so its accumulators restart for each block of iterations.
// Any long reduction also polls once for each block.
constexpr std::int64_t kBlockTripCount = 512;
constexpr std::int64_t kMinBlockedTripCount = 32;

Scalar combine(ScalarOp combiner, Scalar total, Scalar term) {
  if (combiner == kAdd && term.is(kMul)) return mul_add(term.operand(0), term.operand(1), total);
  return make(combiner, {total, term});
}

Scalars get_terms(const Scalars& group) {
  Scalars terms;
  for (const Scalar node : group) terms.push_back(node.operand(0));
  return terms;
}

Scalars make_identities(const Scalars& group, std::size_t accumulator_count = 1) {
  Scalars identities;
  while (identities.size() < accumulator_count * group.size()) {
    const Scalar node = group[identities.size() % group.size()];
    identities.push_back(identity(node->combiner, node.dtype()));
  }
  return identities;
}

Scalars combine_all(const Scalars& group, Scalars accumulators, const Scalars& terms) {
  for (std::size_t i = 0; i < accumulators.size(); ++i) {
    accumulators[i] = combine(group[i % group.size()]->combiner, accumulators[i], terms[i]);
  }
  return accumulators;
}

using InnermostLoop = std::function<Scalars(const Scalars& terms, const Scalars& accumulators)>;

Scalars emit_blocked_loop(Emitter& e, const Scalars& group, Sym trip_count,
                          const Scalars& accumulators, Emitter::Carried carried,
                          const Emitter::Step& step) {
  const auto is_float_sum = [](Scalar x) { return x->combiner == kAdd && is_float(x.dtype()); };
  const bool may_be_long = less(kBlockTripCount, trip_count) != 0;
  const bool loses_terms =
      std::ranges::any_of(group, is_float_sum) && less(trip_count, kMinBlockedTripCount) != 1;
  if (!may_be_long && !loses_terms) return e.loop(trip_count, accumulators, carried, step);
  const Scalars identities = make_identities(group, accumulators.size() / group.size());
  return e.loop(
      ceil_div(trip_count, kBlockTripCount), accumulators, carried,
      [&](Sym block, const Scalars& current) {
        const Sym first = block * kBlockTripCount;
        const LoopRange block_range(first, min(first + kBlockTripCount, trip_count), trip_count);
        if (may_be_long) e.add_work(block_range.end - first);
        return combine_all(group, current, e.loop(block_range, identities, carried, step));
      });
}

Scalars emit_reduction_loops(Emitter& e, const Scalars& group, std::span<const Sym> indices,
                             const Scalars& terms, const Scalars& accumulators,
                             Emitter::Carried carried, const InnermostLoop& innermost) {
  if (indices.empty()) return innermost(terms, accumulators);
  return emit_blocked_loop(
      e, group, get_extent(indices[0]), accumulators, carried, [&](Sym k, const Scalars& current) {
        return emit_reduction_loops(e, group, indices.subspan(1), substitute(terms, indices[0], k),
                                    current, carried, innermost);
      });
}

}  // namespace

// LLVM does not hoist a division by a variable, since it cannot prove that it never traps.
void Emitter::hoist_divisions(Sym address) {
  const Sym flat = expand_remainders(address);
  const ExpressionNodes nodes = collect_nodes({}, std::span(&flat, 1));
  if (!nodes.scalars.empty()) return;
  const auto is_ready = [&](const Atom* index) {
    return index != lane_.atom() && find_cached(index) != nullptr;
  };
  for (const Atom* atom : nodes.atoms) {
    if (is_division(*atom) && !atom->operands[1].constant() &&
        std::ranges::all_of(atom->indices, is_ready))
      value(Sym::of(*atom));
  }
}

void Emitter::hoist(std::span<const Scalar> roots) {
  std::vector<Scalars> groups;
  std::unordered_set<Scalar, Hash> seen;
  const auto is_ready = [&](Scalar node) {
    return std::ranges::all_of(node->indices,
                               [&](const Atom* x) { return find_cached(x) != nullptr; });
  };
  const auto enter = [&](Scalar node, const auto& push) {
    if (!seen.insert(node).second || find_cached(&*node) != nullptr) return false;
    if (node.is(kGuard)) return true;
    std::ranges::for_each(node->operands, push);
    // An index may be computed by a reduction too, as in Gather(x, ArgMax(y)).
    if (node->region_depth == 0 || node.is(kReduce)) return true;
    for (const Atom* atom : collect_nodes({}, node->syms).atoms) {
      if (atom->kind == AtomKind::kRead) push(Scalar::of(*atom->scalar));
    }
    return true;
  };
  const auto visit = [&](Scalar node) {
    // A guarded operand may not be evaluated, so its divisions move only out of a loop.
    if (node.is(kLoad) || (node.is(kGuard) && !is_ready(node))) {
      for (const Scalar load : node.is(kLoad) ? Scalars{node} : find_nodes(kLoad, node)) {
        hoist_divisions(load->syms[0]);
      }
    }
    if (!node.is(kReduce) || !is_ready(node)) return;
    const auto group = std::ranges::find_if(groups, [&](const Scalars& members) {
      return members[0]->syms == node->syms &&
             members[0].depends_on(lane_) == node.depends_on(lane_);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(node);
  };
  for (const Scalar root : roots) visit_post_order(root, enter, visit);
  for (const Scalars& group : groups) compute_reductions(group);
}

void Emitter::compute_reductions(const Scalars& group) {
  hoist(get_terms(group));
  Regs results;
  {
    const Scope scope(*this);
    const bool is_vector = group[0].depends_on(lane_);
    if (!is_vector) mask_ = nullptr;
    const std::optional<Sym> vectorized =
        is_vector ? std::nullopt : target::select_vectorized_index(group[0]);
    for (const Scalar total :
         vectorized ? reduce_across_lanes(group, *vectorized) : reduce_in_lanes(group)) {
      results.push_back(builder_.splat(value(total), is_vector ? lane_count_ : 0));
    }
  }
  for (std::size_t i = 0; i < group.size(); ++i) scopes_.back()[&*group[i]] = results[i];
}

// Each lane, or the one scalar, runs its own reduction.
Scalars Emitter::reduce_in_lanes(const Scalars& group) {
  Indices loop_indices = group[0]->syms;
  const Sym last = loop_indices.back();
  const bool unrolls = target::is_window_index(last);
  if (unrolls) loop_indices.pop_back();
  const Carried carried = group[0].depends_on(lane_) ? Carried::kVectors : Carried::kScalars;
  return emit_reduction_loops(
      *this, group, loop_indices, get_terms(group), make_identities(group), carried,
      [&](const Scalars& terms, Scalars accumulators) {
        if (!unrolls) return combine_all(group, accumulators, terms);
        for (std::int64_t k = 0; k < get_extent(last).offset(); ++k) {
          accumulators = combine_all(group, accumulators, substitute(terms, last, k));
        }
        // A single window, in the tail of a row or of the channels, does not justify a
        // second copy of the code.
        return carried == Carried::kVectors && group.size() > 1 ? compute_by_region(accumulators)
                                                                : accumulators;
      });
}

// Computes the vectors without their padding's tests where all of those are true.
Scalars Emitter::compute_by_region(const Scalars& vectors) {
  const Interior interior = find_interior(vectors, lane_);
  const auto compute_all = [&](const Scalars& values) {
    const Scope scope(*this);
    Regs results;
    for (const Scalar x : values) results.push_back(builder_.splat(value(x), lane_count_));
    return results;
  };
  Scalars results;
  for (const Reg result : builder_.branch(
           condition(interior.condition), [&] { return compute_all(interior.values); },
           [&] { return compute_all(vectors); })) {
    results.push_back(make_placeholder(result, vectors[results.size()].dtype(), true));
  }
  return results;
}

Scalars Emitter::reduce_across_lanes(const Scalars& group, Sym vectorized) {
  Indices loop_indices = group[0]->syms;
  std::erase(loop_indices, vectorized);
  const Sym count = get_extent(vectorized);
  const std::size_t accumulator_count =
      target::select_accumulator_count(count, group.size(), lane_count_);
  const std::int64_t step = static_cast<std::int64_t>(accumulator_count) * lane_count_;
  const Scalars identities = make_identities(group);

  const auto reduce_row = [&](const Scalars& terms, Scalars accumulators) {
    accumulators = emit_blocked_loop(
        *this, group, count / step, accumulators, Carried::kVectors,
        [&](Sym iteration, const Scalars& current) {
          Scalars all;
          for (std::int64_t start = 0; start < step; start += lane_count_) {
            const Scalars part = substitute(terms, vectorized, iteration * step + start + lane_);
            all.insert(all.end(), part.begin(), part.end());
          }
          return combine_all(group, current, all);
        });
    if (count % step == 0) return accumulators;
    const LoopRange tail(count / step * accumulator_count, ceil_div(count, lane_count_),
                         ceil_div(count, lane_count_));
    return loop(tail, accumulators, Carried::kVectors, [&](Sym vector, Scalars current) {
      const Sym index = vector * lane_count_ + lane_;
      const Sym is_in_bounds = count % lane_count_ == 0 ? 1 : less(index, count);
      for (std::size_t i = 0; i < group.size(); ++i) {
        const Scalar term =
            guard(is_in_bounds, substitute(terms[i], vectorized, index), identities[i]);
        current[i] = combine(group[i]->combiner, current[i], term);
      }
      return current;
    });
  };
  const Scalars accumulators = emit_reduction_loops(*this, group, loop_indices, get_terms(group),
                                                    make_identities(group, accumulator_count),
                                                    Carried::kVectors, reduce_row);
  Scalars results(accumulators.begin(), accumulators.begin() + std::ssize(group));
  for (std::size_t i = group.size(); i < accumulators.size(); ++i) {
    Scalar& result = results[i % group.size()];
    result = make(group[i % group.size()]->combiner, {result, accumulators[i]});
  }
  for (std::size_t i = 0; i < group.size(); ++i)
    results[i] = combine_lanes(group[i]->combiner, results[i]);
  return results;
}

Scalar Emitter::combine_lanes(ScalarOp combiner, Scalar vector) {
  const DType dtype = get_compute_type(vector.dtype());
  Reg partial = builder_.splat(value(vector), lane_count_);
  for (int half = lane_count_ / 2; half > 0; half /= 2) {
    std::vector<int> lanes(2 * half);
    std::iota(lanes.begin(), lanes.end(), 0);
    partial = builder_.apply(combiner, dtype,
                             {builder_.shuffle(partial, partial, std::span(lanes).first(half)),
                              builder_.shuffle(partial, partial, std::span(lanes).last(half))});
  }
  return make_placeholder(builder_.extract_first_lane(partial), vector.dtype(), false);
}

}  // namespace lithe::codegen
