// `make`: the rules that simplify a scalar node before it is interned. All of them are exact.

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/fold.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ir/post_order.h"
#include "core/compiler/ir/shape.h"

namespace lithe::ir {
namespace {

using enum ScalarOp;
using Simplified = std::optional<Scalar>;

// Regions become nested control flow, which the code generator and the printer emit recursively.
// Fusion joins two expressions of at most 256 nodes, so only a text program can reach this.
constexpr int kMaxRegionDepth = 512;

bool is_literal(Scalar value) { return value.is(kLiteral); }

Simplified simplify_load(const ScalarNode& node) {
  const Tensor tensor(node.tensor);
  if (node.syms.size() != tensor.rank()) {
    fail_internal("a load has {} indices, expected {}", node.syms.size(), tensor.rank());
  }
  const auto* constant = tensor.defined_by<Constant>();
  if (constant == nullptr && tensor->known_elements.empty()) return std::nullopt;
  for (std::size_t axis = 0; axis < tensor.rank(); ++axis) {
    const Sym index = node.syms[axis];
    if (!index.constant() || in_bounds(index, tensor.shape()[axis]) != 1) return std::nullopt;
  }
  const std::int64_t offset = flatten(node.syms, tensor.shape()).offset();
  if (constant != nullptr) {
    return node.dtype == DType::kString ? Simplified() : read_element(constant->tensor, offset);
  }
  const std::optional<Sym> known = tensor->known_elements[offset];
  return known ? Simplified(integer(*known, node.dtype)) : std::nullopt;
}

Sym divide_truncating(Sym a, Sym b) { return select(less(a, 0), -(-a / b), a / b); }

std::optional<Sym> evaluate_symbolically(const ScalarNode& node, const std::vector<Sym>& x) {
  const bool is_logical = node.operands[0].dtype() == DType::kBool;
  switch (node.op) {
    case kCast:
      return node.dtype == DType::kBool ? logical_not(equal(x[0], 0)) : x[0];
    case kSelect:
      return select(x[0], x[1], x[2]);
    case kAdd:
      return x[0] + x[1];
    case kSub:
      return x[0] - x[1];
    case kMul:
      return x[0] * x[1];
    case kDiv:
      return x[1].range().low >= 0 ? std::optional(divide_truncating(x[0], x[1])) : std::nullopt;
    case kMin:
      return min(x[0], x[1]);
    case kMax:
      return max(x[0], x[1]);
    case kNeg:
      return -x[0];
    case kAbs:
      return max(x[0], -x[0]);
    case kLess:
      return less(x[0], x[1]);
    case kLessEqual:
      return less_equal(x[0], x[1]);
    case kEqual:
      return equal(x[0], x[1]);
    case kAnd:
      return is_logical ? std::optional(logical_and(x[0], x[1])) : std::nullopt;
    case kOr:
      return is_logical ? std::optional(logical_or(x[0], x[1])) : std::nullopt;
    case kXor:
      return is_logical
                 ? std::optional(x[1] == 1 ? logical_not(x[0]) : logical_not(equal(x[0], x[1])))
                 : std::nullopt;
    default:
      return std::nullopt;
  }
}

// Arithmetic on dimensions and indices stays symbolic, unless it could wrap.
Simplified simplify_symbolic(const ScalarNode& node) {
  if (is_float(node.dtype) || node.dtype == DType::kString) return std::nullopt;
  std::vector<Sym> operands;
  for (const Scalar operand : node.operands) {
    const std::optional<Sym> sym = operand.sym();
    if (!sym) return std::nullopt;
    operands.push_back(*sym);
  }
  try {
    const std::optional<Sym> result = evaluate_symbolically(node, operands);
    if (!result) return std::nullopt;
    // The range of a condition's polynomial may be wider than its values, 0 and 1.
    const bool is_condition =
        node.dtype == DType::kBool && (has_category(node.op, OpCategory::kComparison) ||
                                       get_traits(node.op).operand_types == OperandTypes::kBits);
    if (is_condition || result->range().within(get_range(node.dtype))) {
      return integer(*result, node.dtype);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): on overflow the kernel computes it, and
                            // wraps
  }
  return std::nullopt;
}

Simplified simplify_identity(const ScalarNode& node) {
  const Scalar a = node.operands[0];
  const Scalar b = node.operands.back();
  const bool is_integral = !is_float(node.dtype);
  switch (node.op) {
    case kCast:
    case kBitcast:
      if (node.op == kBitcast && a.is(kBitcast) && a.operand(0).dtype() == node.dtype &&
          is_integer(node.dtype) && get_info(a.dtype()).bits == get_info(node.dtype).bits &&
          is_integer(a.dtype()))
        return a.operand(0);
      return a.dtype() == node.dtype ? Simplified(a) : std::nullopt;
    case kXor:
      return a.is(kXor) && a.operand(1) == b ? Simplified(a.operand(0)) : std::nullopt;
    case kSelect:
      if (node.operands[1] == b) return b;
      return is_literal(a) ? Simplified(node.operands[a->bits != 0 ? 1 : 2]) : std::nullopt;
    case kAdd:
    case kSub:
      // Adding +0 would turn -0 into +0.
      if (b.number() != 0) return std::nullopt;
      return is_integral || std::signbit(b.number().value_or(0)) == (node.op == kAdd)
                 ? Simplified(a)
                 : std::nullopt;
    case kMul:
    case kDiv:
      return b.number() == 1 ? Simplified(a) : std::nullopt;
    case kMin:
    case kMax:
      return a == b || b == identity(node.op, node.dtype) ? Simplified(a) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Simplified simplify_reduction(ScalarNode& node) {
  std::erase_if(node.syms, [](Sym index) { return index.constant().has_value(); });
  if (std::ranges::any_of(node.syms, [](Sym index) { return get_extent(index) == 0; })) {
    return identity(node.combiner, node.dtype);
  }
  if (!node.syms.empty()) return std::nullopt;
  return node.op == kContract ? node.operands[0] * node.operands[1] : node.operands.back();
}

Simplified simplify(ScalarNode& node) {
  std::vector<Scalar>& operands = node.operands;
  switch (node.op) {
    case kLiteral:
    case kFiniteOr:
      return std::nullopt;
    case kInteger:
      if (!node.syms[0].constant()) return std::nullopt;
      return make_literal_from_bits(node.dtype, node.syms[0].offset());
    case kLoad:
      return simplify_load(node);
    case kGuard:
      if (node.syms[0] == 0 || operands[0] == operands[1]) return operands[1];
      return node.syms[0].constant() ? Simplified(operands[0]) : std::nullopt;
    case kChecked:
      return operands[0].number() == 1 ? Simplified(operands[1]) : std::nullopt;
    case kReduce:
    case kContract:
    case kAttention:
      return simplify_reduction(node);
    default:
      break;
  }
  if (get_traits(node.op).is_commutative && is_literal(operands[0]))
    std::swap(operands[0], operands[1]);
  if (const Simplified same = simplify_identity(node)) return same;
  if (std::ranges::all_of(operands, is_literal)) return fold(node);
  return simplify_symbolic(node);
}

int compute_region_depth(const ScalarNode& node) {
  int depth = 0;
  const auto include = [&](auto operand) { depth = std::max(depth, operand->region_depth); };
  std::ranges::for_each(node.operands, include);
  for (const Sym sym : node.syms) for_each_atom(sym, include);
  depth += has_category(node.op, OpCategory::kConditional, OpCategory::kReduction) ? 1 : 0;
  if (depth > kMaxRegionDepth) {
    fail("guards, checks, reductions and indirect loads are nested {} deep, expected at most {}",
         depth, kMaxRegionDepth);
  }
  return depth;
}

}  // namespace

Scalar make(ScalarNode node) {
  if (const Simplified simplified = simplify(node)) return *simplified;
  auto& interned = Context::current().scalars;
  if (const auto found = interned.find(node); found != interned.end()) return Scalar::of(*found);
  node.region_depth = compute_region_depth(node);
  node.indices.clear();
  for (const Scalar operand : node.operands)
    node.indices = merge_index_sets(node.indices, operand->indices);
  for (const Sym sym : node.syms) {
    if (binds_indices(node.op)) {
      std::erase(node.indices, sym.atom());
    } else {
      node.indices = merge_index_sets(node.indices, sym.indices());
    }
  }
  node.id = static_cast<std::uint32_t>(interned.size() + 1);
  return Scalar::of(*interned.insert(std::move(node)).first);
}

}  // namespace lithe::ir
