// Expressions: the instructions for each kind of atom and scalar.

#include <algorithm>
#include <unordered_set>

#include "core/base/error.h"
#include "core/compiler/codegen/emitter.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ir/math.h"

namespace lithe::codegen {
namespace {

using enum ScalarOp;

// Up to this stride, loading the whole span and shuffling it is faster than a gather.
constexpr std::int64_t kMaxShuffledStride = 4;

// Loops are entered in the order in which their indices are created, so a higher id is an inner
// loop.
std::uint32_t get_loop_depth(const Atom* atom) {
  return atom->indices.empty() ? 0 : atom->indices.back()->id;
}

std::uint32_t get_term_depth(const Term& term) {
  return get_loop_depth(std::ranges::max(term.factors, {}, get_loop_depth));
}

}  // namespace

Reg Emitter::apply_to_int64(ScalarOp op, Regs operands) {
  return builder_.apply(op, DType::kI64, std::move(operands));
}

Reg Emitter::apply_mask(Reg condition) {
  return mask_ == nullptr ? condition : builder_.apply(kAnd, DType::kBool, {mask_, condition});
}

// Computes the terms of outer loops first, so that LLVM can hoist them out of the inner loops.
Reg Emitter::value(Sym sym) {
  const auto make_int64 = [&](std::int64_t x) { return builder_.constant(DType::kI64, x); };
  const auto enter = [&](const Atom* atom, const auto& push) {
    if (find_cached(atom) != nullptr) return false;
    if (atom->kind != AtomKind::kRead) for_each_operand_atom(*atom, push);
    return true;
  };
  const auto define = [&](const Atom* atom) {
    const Reg result = compute(*atom);
    scopes_.back()[atom] = result;
  };
  std::vector<Term> terms(sym.terms().begin(), sym.terms().end());
  std::ranges::stable_sort(terms, {}, get_term_depth);
  Reg total = nullptr;
  for (Term& term : terms) {
    std::ranges::stable_sort(term.factors, {}, get_loop_depth);
    Reg product = term.coefficient == 1 ? nullptr : make_int64(term.coefficient);
    for (const Atom* atom : term.factors) {
      visit_post_order(atom, enter, define);
      const Reg factor = find_cached(atom);
      product = product == nullptr ? factor : apply_to_int64(kMul, {factor, product});
    }
    total = total == nullptr ? product : apply_to_int64(kAdd, {total, product});
  }
  if (total == nullptr) return make_int64(sym.offset());
  return sym.offset() == 0 ? total : apply_to_int64(kAdd, {total, make_int64(sym.offset())});
}

Reg Emitter::compute(const Atom& atom) {
  const std::vector<Sym>& x = atom.operands;
  switch (atom.kind) {
    case AtomKind::kRead:
      return value(Scalar::of(*atom.scalar));
    case AtomKind::kDiv: {
      const Reg dividend = value(x[0]);
      return builder_.floor_divide(dividend, value(x[1]),
                                   std::ranges::all_of(x, provably_nonnegative));
    }
    case AtomKind::kMin:
    case AtomKind::kMax:
      return apply_to_int64(atom.kind == AtomKind::kMin ? kMin : kMax, {value(x[0]), value(x[1])});
    case AtomKind::kPositive:
    case AtomKind::kZero:
      return builder_.cast(compute_comparison(atom), DType::kBool, DType::kI64);
    default:
      return value(expand(atom));
  }
}

Reg Emitter::compute_comparison(const Atom& atom) {
  const Sym operand = atom.operands[0];
  const ScalarOp op = atom.kind == AtomKind::kPositive ? kLess : kEqual;
  const std::optional<Sym> stride = get_stride(operand, lane_);
  constexpr Range kSmall{-(1 << 20), 1 << 20};
  if (!stride || *stride == 0 || !stride->constant() || !stride->range().within(kSmall)) {
    return apply_to_int64(op, {value(Sym(0)), value(operand)});
  }
  // 0 < start + stride * lane, as one comparison of 32-bit lanes.
  const Sym start = clamp(substitute(operand, lane_, 0), -(1 << 30), 1 << 30);
  return builder_.apply(op, DType::kI32,
                        {builder_.ramp(DType::kI32, lane_count_, -stride->offset()),
                         builder_.cast(value(start), DType::kI64, DType::kI32)});
}

Reg Emitter::condition(Sym sym) {
  const auto is_test = [](const Atom* atom) { return is_comparison(*atom); };
  if (sym.offset() != 0 || sym.terms().size() != 1 ||
      !std::ranges::all_of(sym.terms()[0].factors, is_test)) {
    return builder_.cast(value(sym), DType::kI64, DType::kBool);
  }
  std::vector<const Atom*> factors = sym.terms()[0].factors;
  std::ranges::stable_sort(factors, {}, get_loop_depth);
  Reg all = compute_comparison(*factors[0]);
  for (const Atom* atom : std::span(factors).subspan(1)) {
    all = builder_.apply(kAnd, DType::kBool, {all, compute_comparison(*atom)});
  }
  return all;
}

Reg Emitter::value(Scalar scalar) {
  const auto enter = [&](Scalar node, const auto& push) {
    if (find_cached(&*node) != nullptr) return false;
    if (is_elementwise(node->op)) std::ranges::for_each(node->operands, push);
    return true;
  };
  visit_post_order(scalar, enter, [&](Scalar node) {
    const Reg result = compute(node);
    scopes_.back()[&*node] = result;
  });
  return find_cached(&*scalar);
}

// A transcendental function is one long dependency chain, and a CPU's scheduler is too small to
// overlap several of them. So they are expanded, and the roots' instructions are interleaved.
Scalars Emitter::expand_interleaved(const Scalars& roots) {
  const auto is_opaque = [&](Scalar node) {
    return !is_elementwise(node->op) || find_cached(&*node) != nullptr;
  };
  Scalars expanded = Rewriter(
      {.before = [&](Scalar node) { return is_opaque(node) ? std::optional(node) : std::nullopt; },
       .build =
           [](ScalarNode node) {
             const bool expands =
                 is_transcendental(node.op) && get_compute_type(node.dtype) == node.dtype;
             return expands ? expand_math(node.op, node.operands[0]) : make(std::move(node));
           }})(roots);
  if (expanded == roots) return roots;
  std::vector<std::pair<std::size_t, Scalar>> steps;
  for (const Scalar root : expanded) {
    std::unordered_set<Scalar, Hash> seen;
    const auto enter = [&](Scalar node, const auto& push) {
      if (seen.contains(node)) return false;
      if (!is_opaque(node)) std::ranges::for_each(node->operands, push);
      return true;
    };
    visit_post_order(root, enter, [&](Scalar node) {
      steps.emplace_back(seen.size(), node);
      seen.insert(node);
    });
  }
  std::ranges::stable_sort(steps, {}, &std::pair<std::size_t, Scalar>::first);
  for (const auto& [order, node] : steps) value(node);
  return expanded;
}

Scalar Emitter::decode_value(Scalar stored, DType dtype) {
  if (get_compute_type(dtype) == dtype) return stored;
  if (dtype != DType::kF16 || !target().converts_float16) return decode(stored, dtype);
  const Reg widened = builder_.cast(builder_.bitcast(value(stored), dtype), dtype, DType::kF32);
  return make_placeholder(widened, DType::kF32, stored.depends_on(lane_));
}

Scalar Emitter::encode_value(Scalar decoded, DType dtype) {
  if (get_compute_type(dtype) == dtype) return decoded;
  const Scalar widened = cast(decoded, get_compute_type(dtype));
  if (dtype != DType::kF16 || !target().converts_float16) return encode(widened, dtype);
  const Reg stored =
      builder_.bitcast(builder_.cast(value(widened), DType::kF32, dtype), DType::kU16);
  return make_placeholder(stored, DType::kU16, widened.depends_on(lane_));
}

Reg Emitter::compute(Scalar scalar) {
  const DType dtype = get_compute_type(scalar.dtype());
  switch (scalar->op) {
    case kLiteral:
      return builder_.constant(dtype, scalar->bits);
    case kInteger:
      if (dtype == DType::kBool) return condition(scalar->syms[0]);
      return builder_.cast(value(scalar->syms[0]), DType::kI64, dtype);
    case kLoad:
      return compute_load(scalar);
    case kGuard:
      return compute_guard(scalar);
    case kChecked: {
      const Reg failed =
          builder_.apply(kEqual, DType::kBool, {value(scalar.operand(0)), condition(0)});
      const Reg any = builder_.reduce_any_lane(
          scalar.operand(0).depends_on(lane_) ? apply_mask(failed) : failed);
      builder_.fail_unless(builder_.apply(kEqual, DType::kBool, {any, condition(0)}),
                           static_cast<std::int32_t>(scalar->bits));
      return value(scalar.operand(1));
    }
    case kReduce:
      compute_reductions({scalar});
      return find_cached(&*scalar);
    case kCast:
    case kBitcast:
      return compute_cast(scalar);
    default:
      break;
  }
  if (!is_elementwise(scalar->op)) {
    fail_internal("'{}' has no generator here", get_traits(scalar->op).mnemonic);
  }
  if (is_transcendental(scalar->op))
    return value(expand_math(scalar->op, cast(scalar.operand(0), dtype)));
  Regs operands;
  for (const Scalar operand : scalar->operands) operands.push_back(value(operand));
  return builder_.apply(scalar->op, get_compute_type(scalar->operands.back().dtype()), operands);
}

Reg Emitter::compute_cast(Scalar scalar) {
  const Scalar x = scalar.operand(0);
  const DType from = x.dtype();
  const DType to = scalar.dtype();
  const auto is_low_precision = [](DType dtype) { return get_compute_type(dtype) != dtype; };
  if (scalar.is(kCast)) {
    return is_low_precision(to) ? value(decode_value(encode_value(x, to), to))
                                : builder_.cast(value(x), get_compute_type(from), to);
  }
  if (is_low_precision(from)) return value(bitcast(encode_value(x, from), to));
  if (is_low_precision(to)) return value(decode_value(bitcast(x, get_storage_type(to)), to));
  if (from == DType::kBool) return value(bitcast(cast(x, DType::kU8), to));
  return to == DType::kBool ? value(cast(x, to)) : builder_.bitcast(value(x), to);
}

Reg Emitter::compute_guard(Scalar scalar) {
  const int lane_count = scalar.depends_on(lane_) ? lane_count_ : 0;
  const auto emit_operand = [&](std::size_t operand_index, Reg mask) {
    const Scope scope(*this);
    mask_ = mask;
    return Regs{builder_.splat(value(scalar.operand(operand_index)), lane_count)};
  };
  const Reg is_first = condition(scalar->syms[0]);
  if (!scalar->syms[0].depends_on(lane_)) {
    return builder_.branch(
        is_first, [&] { return emit_operand(0, mask_); },
        [&] { return emit_operand(1, mask_); })[0];
  }
  // An operand that no lane selects is skipped, since even its unmasked scalar loads may be out of
  // bounds.
  const Reg is_second = builder_.apply(kEqual, DType::kBool, {is_first, condition(0)});
  const Reg unused =
      builder_.splat(builder_.constant(get_compute_type(scalar.dtype()), 0), lane_count);
  Regs operands{is_first};
  for (const std::size_t operand_index : {0, 1}) {
    const Reg mask = apply_mask(operand_index == 0 ? is_first : is_second);
    operands.push_back(scalar.operand(operand_index).is(kLiteral)
                           ? value(scalar.operand(operand_index))
                           : builder_.branch(
                                 builder_.reduce_any_lane(mask),
                                 [&] { return emit_operand(operand_index, mask); },
                                 [&] { return Regs{unused}; })[0]);
  }
  return builder_.apply(kSelect, scalar.dtype(), operands);
}

Reg Emitter::compute_load(Scalar load) {
  const DType dtype = load.dtype();
  if (get_storage_type(dtype) != dtype) {
    ScalarNode stored = *load;
    stored.dtype = get_storage_type(dtype);
    return value(decode_value(make(stored), dtype));
  }
  const Sym address = expand_remainders(load->syms[0]);
  const Memory buffer = get_memory(load);
  const std::optional<Sym> stride = get_stride(address, lane_);
  if (!stride) return builder_.gather(buffer, value(Sym(0)), value(address), mask_);

  // The constant goes last, where it becomes part of the instruction.
  const Sym start = address - *stride * lane_;
  const Memory memory = builder_.offset(buffer, value(start.without_offset()));
  const Reg offset = value(Sym(start.offset()));
  const auto load_with_stride = [&](std::int64_t step) {
    return Regs{builder_.splat(load_strided(memory, offset, step), lane_count_)};
  };
  if (!load.depends_on(lane_)) return load_strided(memory, offset, 0);
  if (stride->constant()) return load_with_stride(stride->offset())[0];
  // A dynamic stride is most often 1, or 0 where an axis is broadcast.
  const auto load_otherwise = [&] {
    const Scope scope(*this);
    if (stride->range().within({0, 1})) return load_with_stride(0);
    return Regs{builder_.gather(memory, offset, value(*stride * lane_), mask_)};
  };
  return builder_.branch(
      condition(equal(*stride, 1)), [&] { return load_with_stride(1); }, load_otherwise)[0];
}

Reg Emitter::load_strided(Memory memory, Reg start, std::int64_t stride) {
  if (stride == 0 || stride == 1) return builder_.load(memory, start, stride * lane_count_, mask_);
  if (stride < -1 || stride > kMaxShuffledStride) {
    const DType offsets = std::abs(stride) < (1 << 20) ? DType::kI32 : DType::kI64;
    return builder_.gather(memory, start, builder_.ramp(offsets, lane_count_, stride), mask_);
  }
  if (mask_ == nullptr && stride > 0) {
    // Two loads, which overlap so that the second ends at the last lane's element.
    const int half = lane_count_ * static_cast<int>(stride) / 2;
    const int overlap = static_cast<int>(stride) - 1;
    std::vector<int> selected_lanes(lane_count_);
    for (int lane = 0; lane < lane_count_; ++lane) {
      selected_lanes[lane] =
          lane * static_cast<int>(stride) + (lane < lane_count_ / 2 ? 0 : overlap);
    }
    const Memory second_half = builder_.offset(memory, value(Sym(half - overlap)));
    const Reg low = builder_.load(memory, start, half, nullptr);
    return builder_.shuffle(low, builder_.load(second_half, start, half, nullptr), selected_lanes);
  }
  // Loads the span that the lanes cover, masked to access only the lanes' elements.
  const int width = lane_count_ * static_cast<int>(std::abs(stride));
  std::vector<int> selected_lanes;
  std::vector<int> mask_sources(width, lane_count_);
  for (int lane = 0; lane < lane_count_; ++lane) {
    selected_lanes.push_back(stride < 0 ? lane_count_ - 1 - lane : lane * static_cast<int>(stride));
    mask_sources[selected_lanes.back()] = lane;
  }
  const Reg enabled = builder_.splat(apply_mask(condition(1)), lane_count_);
  const Reg mask =
      builder_.shuffle(enabled, builder_.splat(condition(0), lane_count_), mask_sources);
  const Memory span = builder_.offset(memory, value(Sym(stride < 0 ? 1 - lane_count_ : 0)));
  const Reg widened = builder_.load(span, start, width, mask);
  return builder_.shuffle(widened, widened, selected_lanes);
}

}  // namespace lithe::codegen
