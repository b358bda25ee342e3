#include "core/compiler/onnx/dim_param_specialization.h"

#include <algorithm>
#include <map>

#include "core/base/error.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::importer {
namespace {

using namespace ir;

struct UnifiedShapes {
  std::vector<Shape> shapes;  // of the parameters
  Sym condition = 1;
};

// A balanced tree, because a left fold would build a product for each prefix.
Sym conjoin(std::span<const Sym> conditions) {
  if (conditions.size() <= 1) return conditions.empty() ? 1 : conditions[0];
  const std::size_t half = conditions.size() / 2;
  return logical_and(conjoin(conditions.first(half)), conjoin(conditions.subspan(half)));
}

UnifiedShapes unify_dim_params(const Values& parameters) {
  UnifiedShapes unified;
  std::map<std::string_view, Sym> extent_by_name;
  std::vector<Sym> equalities;
  for (const Value parameter : parameters) {
    Shape& shape = unified.shapes.emplace_back(parameter.shape());
    for (std::size_t axis = 0; axis < parameter->dimension_names.size(); ++axis) {
      const std::string& name = parameter->dimension_names[axis];
      if (name.empty() || shape[axis].constant()) continue;
      const Sym first = extent_by_name.try_emplace(name, shape[axis]).first->second;
      equalities.push_back(equal(shape[axis], first));
      shape[axis] = first;
    }
  }
  unified.condition = conjoin(equalities);
  return unified;
}

// Counts the kernels that divide by a dynamic extent.
std::ptrdiff_t count_dynamic_divisions(const Block& block) {
  return std::ranges::count_if(block.statements, [](const Statement* statement) {
    return is_kernel(statement->operation) &&
           std::ranges::any_of(collect_nodes(statement->operation).atoms, [](const Atom* atom) {
             return is_division(*atom) && !atom->operands[1].constant();
           });
  });
}

// Refines `result` of the run-time branch to the extents of its `general` counterpart.
Value restore_general_extents(Value result, Value general, std::uint32_t first_inner_id) {
  if (!result.is_tensor()) return result;
  const Type known = erase_newer_extents(general.type(), first_inner_id);
  Shape shape = result.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = known.extents[axis].value_or(shape[axis]);
  }
  return refine_extents(result, shape);
}

}  // namespace

Values specialize_equal_dim_params(const Values& parameters,
                                   const std::function<Values(const Values&)>& body) {
  const UnifiedShapes unified = unify_dim_params(parameters);
  if (unified.condition == 1) return body(parameters);
  const Block general = make_branch(1, [&] { return body(parameters); });
  const std::ptrdiff_t division_count = count_dynamic_divisions(general);
  if (division_count == 0) return inline_block(general);

  Values results;
  try {
    const Block specialized = make_branch(unified.condition, [&] {
      Values arguments;
      for (const Value x : parameters) {
        arguments.push_back(refine_extents(x, unified.shapes[arguments.size()]));
      }
      return body(arguments);
    });
    if (count_dynamic_divisions(specialized) >= division_count) return inline_block(general);
    results = branch(unified.condition, specialized, general);
  } catch (const Error&) {
    // The specialization is ill-typed, so the model requires same-named dimensions to differ.
    return inline_block(general);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = restore_general_extents(results[i], general.results[i], parameters.back()->id + 1);
  }
  return results;
}

}  // namespace lithe::importer
