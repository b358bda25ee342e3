// Emits IR expressions as vector code, inside the loops of a generator.
//
// Generators work on the IR. To vectorize an index they substitute `start + lane()` for it, and to
// unroll one they substitute each of its values; the simplifier then finds the strides and the
// common loads. A fresh index or a placeholder load represents a value in a register.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/compiler/codegen/vector.h"
#include "core/compiler/ir/build.h"
#include "core/compiler/ir/kernel.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::codegen {

using namespace ir;
using Scalars = std::vector<Scalar>;

// A loop's counter runs over [begin, end), and `end` is at most `extent`.
struct LoopRange {
  LoopRange(Sym trip_count) : LoopRange(0, trip_count, trip_count) {}
  LoopRange(Sym first, Sym past_last, Sym limit) : begin(first), end(past_last), extent(limit) {}

  Sym begin;
  Sym end;
  Sym extent;
};

class Emitter {
 public:
  Emitter(VectorBuilder& builder, int lane_count);

  [[nodiscard]] int lane_count() const { return lane_count_; }
  // The index that counts the lanes of a vector.
  [[nodiscard]] Sym lane() const { return lane_; }
  [[nodiscard]] const Target& target() const { return builder_.target(); }

  void bind(Sym atom, Reg value);
  void bind(Tensor buffer, Reg base, Access access);
  // A fresh index for a register's value, which is below `extent`.
  Sym make_bound_index(Reg value, Sym extent);
  Reg value(Sym sym);

  // Computes a value here, and returns an index or a placeholder that represents it.
  Sym let(Sym sym, Sym extent);
  Scalar let(Scalar scalar);
  Scalars let(const Scalars& scalars);
  // Computes here the reductions and divisions in these expressions whose indices all have values.
  void hoist(std::span<const Scalar> roots);
  // Computes and stores the values, with their common subexpressions computed once.
  // `after_store` runs after each one, while those subexpressions are still cached.
  void store(std::span<const Store> stores,
             const std::function<void(std::size_t index)>& after_store = {});
  void store(const Store& single) { store(std::span(&single, 1)); }
  void clobber_vector_registers() { builder_.clobber_vector_registers(); }
  void prefetch(Scalar load);
  // As VectorBuilder::accumulate.
  Scalar accumulate(const target::Microkernel& microkernel, Scalar accumulator, Scalar lhs,
                    Scalar rhs);

  // Whether the condition is true in any lane.
  Sym reduce_any_lane(Scalar condition);

  void when(
      Sym condition, const std::function<void()>& body,
      const std::function<void()>& otherwise = [] {});
  // Whether only some of the lanes are in use.
  [[nodiscard]] bool is_masked() const { return mask_ != nullptr; }
  void loop(const LoopRange& range, const std::function<void(Sym)>& body);
  using Step = std::function<Scalars(Sym counter, const Scalars& carried)>;
  enum class Carried : std::uint8_t { kScalars, kVectors };
  Scalars loop(const LoopRange& range, const Scalars& initial, Carried carried, const Step& step);
  // As VectorBuilder::add_work. A work item whose time is not bounded by a constant must call this.
  void add_work(Sym iteration_count) { builder_.add_work(value(iteration_count)); }
  // A loop that adds its iterations to the work, in blocks, unless it is provably short.
  void polling_loop(Sym trip_count, const std::function<void(Sym)>& body);
  // Runs `body` with only the first `count` lane_count, at least one, accessing memory.
  void mask_lanes(Sym count, const std::function<void()>& body);
  // Covers `count` elements by vectors. `body` receives each lane's index. If `count` is that of a
  // vector-aligned part of `total` elements, a static `total` makes the tail's mask static.
  void vector_loop(Sym count, const std::function<void(Sym index)>& body,
                   std::optional<Sym> total = {});

  // Lane j of result i is lane i of rows[j]. There must be lane_count() rows.
  Scalars transpose(const Scalars& rows);
  // Uses the value of `known` for `scalar` until the current loop or branch ends.
  void assume(Scalar scalar, Scalar known);

 private:
  class Scope;

  Reg value(Scalar scalar);
  Scalars expand_interleaved(const Scalars& roots);
  Reg compute(const Atom& atom);
  Reg compute(Scalar scalar);
  Reg compute_cast(Scalar scalar);
  Reg compute_guard(Scalar scalar);
  Reg compute_load(Scalar load);
  [[nodiscard]] Memory get_memory(Scalar load) const;
  Reg load_strided(Memory memory, Reg start, std::int64_t stride);
  Reg condition(Sym sym);
  Reg compute_comparison(const Atom& atom);
  Reg apply_to_int64(ScalarOp op, Regs operands);
  Reg apply_mask(Reg condition);
  Scalar make_placeholder(Reg value, DType dtype, bool is_vector);
  Scalar encode_value(Scalar decoded, DType dtype);
  Scalar decode_value(Scalar stored, DType dtype);
  [[nodiscard]] Reg find_cached(const void* node) const;

  // In reduction.cc.
  void hoist_divisions(Sym address);
  void compute_reductions(const Scalars& group);
  Scalars reduce_in_lanes(const Scalars& group);
  Scalars reduce_across_lanes(const Scalars& group, Sym vectorized);
  Scalars compute_by_region(const Scalars& vectors);
  Scalar combine_lanes(ScalarOp combiner, Scalar vector);

  VectorBuilder& builder_;
  int lane_count_;
  Sym lane_;
  Tensor registers_;  // placeholders are loads from it
  std::int64_t placeholder_count_ = 0;
  Reg mask_ = nullptr;
  std::unordered_map<Tensor, Memory, Hash> memories_;
  // The values computed in each enclosing block, by node.
  std::vector<std::unordered_map<const void*, Reg>> scopes_;
};

// Its destructor forgets the values computed during its lifetime, and restores the mask.
class Emitter::Scope {
 public:
  explicit Scope(Emitter& emitter) : emitter_(emitter), mask_(emitter.mask_) {
    emitter.scopes_.emplace_back();
  }
  ~Scope() {
    emitter_.scopes_.pop_back();
    emitter_.mask_ = mask_;
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Emitter& emitter_;
  Reg mask_;
};

}  // namespace lithe::codegen
