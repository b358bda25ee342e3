#include <cmath>
#include <cstring>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

// Whether the expression equals the index, as a table of 0, 1, 2... does.
bool is_iota(Scalar value, Sym index) {
  if (value->indices != IndexSet{index.atom()} || !get_extent(index).constant()) return false;
  for (std::int64_t i = 0; i < get_extent(index).offset(); ++i) {
    if (substitute(value, index, i).number() != static_cast<double>(i)) return false;
  }
  return true;
}

// Zero times infinity is NaN, so only finite weights may be skipped.
bool is_finite_weight(Scalar load) {
  const Constant* weights = load.is(kLoad) ? Tensor(load->tensor).defined_by<Constant>() : nullptr;
  if (weights == nullptr || load.dtype() != DType::kF32) return false;
  const std::span<const std::byte> bytes = weights->tensor.data.view;
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float weight = 0;
    std::memcpy(&weight, &bytes[offset], sizeof weight);
    if (!std::isfinite(weight)) return false;
  }
  return true;
}

bool is_plain_map(Tensor tensor) {
  const Map* map = tensor.defined_by<Map>();
  return map != nullptr && map->store_indices.empty() && !has_contraction(map->body);
}

void gather_rows(Map& map, Tensor /*result*/) {
  if (!map.body.is(kContract) || map.body->syms.size() != 1) return;
  const Sym k = map.body->syms[0];
  const Scalar lhs = map.body.operand(0);
  const Scalar weight = map.body.operand(1);

  const Scalar one_hot = inline_loads(inline_loads(lhs, is_plain_map), is_plain_map);
  if (!one_hot.is(kCast) || !one_hot.operand(0).is(kEqual)) return;
  Scalar class_index = one_hot.operand(0).operand(0);
  Scalar iota = one_hot.operand(0).operand(1);
  if (class_index.depends_on(k)) std::swap(class_index, iota);
  if (class_index.depends_on(k) || !is_integer(class_index.dtype()) || !is_iota(iota, k) ||
      !is_finite_weight(weight)) {
    return;
  }
  const Sym row = make_clamped_index(class_index, get_extent(k));
  map.body =
      select(equal(cast(class_index, DType::kI64), integer(row)), substitute(weight, k, row), 0);
}

}  // namespace

void gather_one_hot_rows(Module& module, const PassContext& /*context*/) {
  edit_maps(module, gather_rows);
}

}  // namespace lithe::passes
