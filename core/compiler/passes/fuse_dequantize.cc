// A QDQ model dequantizes both operands of a matmul or a convolution. Where neither scale varies
// along K, the contraction runs on the integers and its result is scaled:
//
//   Σ (a * sa)(w * sw) = (Σ a w) * sa * sw

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

constexpr std::int64_t kMaxInt8Product = 255 * 255;

// Replaces a load of a Map by that Map's element, repeatedly.
Scalar resolve_loads(Scalar x) {
  while (find_producer(x) != nullptr) x = inline_load(*x);
  return x;
}

// Whether `x` is an integer of at most 8 bits as an int32, with or without a zero point subtracted.
bool is_widened_int8(Scalar x) {
  x = resolve_loads(x);
  if (x.dtype() != DType::kI32) return false;
  if (x.is(kSub)) x = resolve_loads(x.operand(0));
  if (x.is(kLiteral)) return x.number() >= -128 && x.number() <= 255;
  return x.is(kCast) && is_integer(x.operand(0).dtype()) &&
         get_info(x.operand(0).dtype()).bits <= 8;
}

// The load in the body of a Map that only copies or zero-pads another tensor.
std::optional<Scalar> find_copied_load(Scalar body) {
  if (body.is(kGuard) && body.operand(1).number() == 0) body = body.operand(0);
  return body.is(kLoad) ? std::optional(body) : std::nullopt;
}

// An operand that loads a dequantized tensor through any number of views and paddings.
struct DequantizedOperand {
  std::vector<Tensor> path;  // from the operand's tensor to the dequantized one
  Scalar scale;              // over the contraction's indices
};

std::optional<DequantizedOperand> match_operand(Scalar operand, Index k_indices) {
  DequantizedOperand match;
  std::vector<const Atom*> restricted;  // the indices that the scale must not depend on
  for (const Sym index : k_indices) restricted.push_back(index.atom());
  for (std::optional<Scalar> load = find_copied_load(operand); load;
       load = find_copied_load(operand)) {
    const Tensor source((*load)->tensor);
    if (source.defined_by<Map>() == nullptr) return std::nullopt;
    if (operand.is(kGuard)) restricted.append_range(operand->syms[0].indices());
    match.path.push_back(source);
    operand = inline_load(**load);
  }
  if (match.path.empty() || !operand.is(kMul) || !operand.operand(0).is(kCast) ||
      !is_widened_int8(operand.operand(0).operand(0))) {
    return std::nullopt;
  }
  match.scale = resolve_loads(operand.operand(1));
  if (std::ranges::find_first_of(match.scale->indices, restricted) != match.scale->indices.end()) {
    return std::nullopt;
  }
  return match;
}

// Rebuilds the path over the integers, and returns the operand as a load of the last copy.
Scalar load_integers(Scalar operand, const DequantizedOperand& match) {
  Tensor integers;
  const auto redirect = [&](Scalar body) {
    const Scalar load = integers[(*find_copied_load(body))->syms];
    return body.is(kGuard) ? guard(body->syms[0], load, 0) : load;
  };
  for (const Tensor tensor : std::views::reverse(match.path)) {
    const Map& source = *tensor.defined_by<Map>();
    const auto element = [&](Index i) {
      const Scalar body = get_element(source, i);
      return integers ? redirect(body) : body.operand(0).operand(0);
    };
    integers = map(tensor.shape(), element, source.layout);
  }
  return redirect(operand);
}

void contract_integers(Map& map, Tensor /*result*/) {
  const Scalar contraction = map.body;
  if (!contraction.is(kContract) || contraction.dtype() != DType::kF32) return;
  const Sym k_extent = count_elements(get_extents(contraction->syms));
  if (k_extent.range().high > get_range(DType::kI32).high / kMaxInt8Product) return;
  const auto lhs = match_operand(contraction.operand(0), contraction->syms);
  const auto rhs = lhs ? match_operand(contraction.operand(1), contraction->syms) : std::nullopt;
  if (!rhs) return;
  const Scalar lhs_integer = load_integers(contraction.operand(0), *lhs);
  const Scalar rhs_integer = load_integers(contraction.operand(1), *rhs);
  const Scalar sum = make({.op = kContract,
                           .dtype = DType::kI32,
                           .operands = {lhs_integer, rhs_integer},
                           .syms = contraction->syms});
  const Tensor accumulators = append_map({map.indices, sum});
  map.body = cast(accumulators[map.indices], DType::kF32) * (lhs->scale * rhs->scale);
}

}  // namespace

void fuse_dequantize(Module& module, const PassContext& /*context*/) {
  edit_maps(module, contract_integers);
}

}  // namespace lithe::passes
