// Statements: bindings, stores and loops.

#include "core/compiler/codegen/emitter.h"

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/low_precision.h"

namespace lithe::codegen {

Emitter::Emitter(VectorBuilder& builder, int lane_count)
    : builder_(builder),
      lane_count_(lane_count),
      lane_(make_index(lane_count)),
      registers_(make_value(make_tensor_type(DType::kU8, {kMaxExtent, lane_count}))),
      scopes_(1) {
  bind(lane_, builder.ramp(DType::kI64, lane_count));
}

Reg Emitter::find_cached(const void* node) const {
  for (const auto& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(node); found != scope.end()) return found->second;
  }
  return nullptr;
}

void Emitter::bind(Sym atom, Reg value) { scopes_.back()[atom.atom()] = value; }

void Emitter::bind(Tensor buffer, Reg base, Access access) {
  memories_[buffer] = {base, get_storage_type(buffer.dtype()), access};
}

Sym Emitter::make_bound_index(Reg value, Sym extent) {
  const Sym index = make_index(extent);
  bind(index, value);
  return index;
}

Scalar Emitter::make_placeholder(Reg value, DType dtype, bool is_vector) {
  const Scalar scalar = make({.op = ScalarOp::kLoad,
                              .dtype = dtype,
                              .syms = {placeholder_count_++, is_vector ? lane_ : 0},
                              .tensor = registers_.node()});
  scopes_.back()[&*scalar] = value;
  return scalar;
}

Sym Emitter::let(Sym sym, Sym extent) {
  if (extent == 1) return 0;
  return sym.constant() ? sym : make_bound_index(value(sym), extent);
}

Scalar Emitter::let(Scalar scalar) { return let(Scalars{scalar})[0]; }

Scalars Emitter::let(const Scalars& scalars) {
  Regs results;
  {
    // Loads from writable memory must not be cached.
    const Scope scope(*this);
    hoist(scalars);
    for (const Scalar scalar : expand_interleaved(scalars)) results.push_back(value(scalar));
  }
  Scalars placeholders;
  for (const Scalar x : scalars) {
    placeholders.push_back(
        make_placeholder(results[placeholders.size()], x.dtype(), x.depends_on(lane_)));
  }
  return placeholders;
}

void Emitter::assume(Scalar scalar, Scalar known) { scopes_.back()[&*scalar] = value(known); }

void Emitter::store(std::span<const Store> stores,
                    const std::function<void(std::size_t)>& after_store) {
  const Scope scope(*this);
  const Scalars roots(std::from_range, stores | std::views::transform(&Store::value));
  hoist(roots);
  for (const auto& [store, element] : std::views::zip(stores, expand_interleaved(roots))) {
    const Tensor buffer = store.buffer;
    // Encoding rounds, so a cast to the same type is redundant.
    const bool rounds =
        element.is(ScalarOp::kCast) && get_compute_type(buffer.dtype()) != buffer.dtype();
    const Scalar stored = encode_value(rounds ? element.operand(0) : element, buffer.dtype());
    const Sym address = expand_remainders(store.address);
    const Sym start = substitute(address, lane_, 0);
    const Reg contents = builder_.splat(value(stored), address == start ? 0 : lane_count_);
    const Memory memory = memories_.at(buffer);
    when(store.condition, [&] {
      builder_.store(builder_.offset(memory, value(start.without_offset())),
                     value(Sym(start.offset())), contents, mask_);
    });
    if (after_store) after_store(&store - stores.data());
  }
}

// A load may read a buffer as another type than its own.
Memory Emitter::get_memory(Scalar load) const {
  Memory memory = memories_.at(Tensor(load->tensor));
  memory.dtype = get_storage_type(load.dtype());
  return memory;
}

void Emitter::prefetch(Scalar load) { builder_.prefetch(get_memory(load), value(load->syms[0])); }

Scalar Emitter::accumulate(const target::Microkernel& microkernel, Scalar accumulator, Scalar lhs,
                           Scalar rhs) {
  const Regs x{builder_.splat(value(accumulator), lane_count_), value(lhs), value(rhs)};
  return make_placeholder(builder_.accumulate(microkernel, x[0], x[1], x[2]), accumulator.dtype(),
                          true);
}

Sym Emitter::reduce_any_lane(Scalar condition) {
  return make_bound_index(
      builder_.cast(builder_.reduce_any_lane(value(condition)), DType::kBool, DType::kI64), 2);
}

void Emitter::when(Sym condition, const std::function<void()>& body,
                   const std::function<void()>& otherwise) {
  const auto emit_scoped = [&](const std::function<void()>& arm) {
    const Scope scope(*this);
    arm();
    return Regs();
  };
  builder_.branch(
      this->condition(condition), [&] { return emit_scoped(body); },
      [&] { return emit_scoped(otherwise); });
}

void Emitter::loop(const LoopRange& range, const std::function<void(Sym)>& body) {
  loop(range, {}, Carried::kScalars, [&](Sym counter, const Scalars& /*carried*/) {
    body(counter);
    return Scalars();
  });
}

Scalars Emitter::loop(const LoopRange& range, const Scalars& initial, Carried carried,
                      const Step& step) {
  if (provably_nonnegative(range.begin - range.end)) return initial;
  const bool is_vector = carried == Carried::kVectors;
  const auto to_registers = [&](const Scalars& scalars) {
    const Scope scope(*this);
    hoist(scalars);
    Regs values;
    for (const Scalar x : scalars)
      values.push_back(builder_.splat(value(x), is_vector ? lane_count_ : 0));
    return values;
  };
  const auto to_scalars = [&](const Regs& values) {
    Scalars scalars;
    for (const Reg x : values) {
      scalars.push_back(make_placeholder(x, initial[scalars.size()].dtype(), is_vector));
    }
    return scalars;
  };
  const auto emit_iteration = [&](Reg counter, const Regs& values) {
    const Scope scope(*this);
    return to_registers(
        step(counter == nullptr ? range.begin : make_bound_index(counter, range.extent),
             to_scalars(values)));
  };
  const Regs initial_values = to_registers(initial);
  if (range.end - range.begin == 1) return to_scalars(emit_iteration(nullptr, initial_values));
  const Reg begin = value(range.begin);
  return to_scalars(builder_.loop(begin, value(range.end), initial_values, emit_iteration));
}

void Emitter::polling_loop(Sym trip_count, const std::function<void(Sym)>& body) {
  constexpr std::int64_t kBlockTripCount = 1024;
  if (less(kBlockTripCount, trip_count) == 0) return loop(trip_count, body);
  loop(ceil_div(trip_count, kBlockTripCount), [&](Sym block) {
    const Sym begin = block * kBlockTripCount;
    const Sym end = min(begin + kBlockTripCount, trip_count);
    add_work(end - begin);
    loop({begin, end, trip_count}, body);
  });
}

void Emitter::mask_lanes(Sym count, const std::function<void()>& body) {
  const Scope scope(*this);
  const Sym enabled = less(lane_, count);
  if (enabled != 1) mask_ = apply_mask(condition(enabled));
  body();
}

void Emitter::vector_loop(Sym count, const std::function<void(Sym)>& body,
                          std::optional<Sym> total) {
  const Sym full_count = count / lane_count_;
  const Sym tail_length = total.value_or(count) % lane_count_;
  polling_loop(full_count, [&](Sym vector) { body(vector * lane_count_ + lane_); });
  when(tail_length == 0 ? 0 : less(0, count % lane_count_),
       [&] { mask_lanes(tail_length, [&] { body(full_count * lane_count_ + lane_); }); });
}

Scalars Emitter::transpose(const Scalars& rows) {
  Regs vectors;
  for (const Scalar row : rows) vectors.push_back(builder_.splat(value(row), lane_count_));
  // Each round swaps one bit of the row index with the same bit of the lane index.
  for (int bit = 1; bit < lane_count_; bit *= 2) {
    std::vector<int> low;
    std::vector<int> high;
    for (int lane = 0; lane < lane_count_; ++lane) {
      low.push_back((lane & bit) == 0 ? lane : lane_count_ + lane - bit);
      high.push_back(low.back() + bit);
    }
    for (int row = 0; row < lane_count_; ++row) {
      if ((row & bit) != 0) continue;
      const Reg a = vectors[row];
      const Reg b = vectors[row + bit];
      vectors[row] = builder_.shuffle(a, b, low);
      vectors[row + bit] = builder_.shuffle(a, b, high);
    }
  }
  Scalars columns;
  for (const Reg vector : vectors)
    columns.push_back(make_placeholder(vector, rows[0].dtype(), true));
  return columns;
}

}  // namespace lithe::codegen
