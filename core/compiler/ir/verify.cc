#include "core/compiler/ir/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/compiler/ir/edit.h"
#include "core/compiler/ir/shape.h"
#include "core/compiler/ir/types.h"

namespace lithe::ir {
namespace {

using Results = std::span<const Value>;

void expect(bool condition, std::string_view violation) {
  if (!condition) fail("malformed statement: {}", violation);
}

Tensor get_only_tensor(Results results) {
  expect(results.size() == 1 && results[0].is_tensor(), "expected one tensor result");
  return results[0];
}

void verify_contraction(Scalar node) {
  const Contraction& descriptor = node->contraction;
  const auto has_type = [](Scalar operand, std::optional<DType> type) {
    if (!type) return true;
    if (!operand.is(ScalarOp::kCast)) return operand.sym().has_value();
    return operand.operand(0).dtype() == type;
  };
  expect(has_type(node.operand(0), descriptor.lhs_type) &&
             has_type(node.operand(1), descriptor.rhs_type),
         "a contraction's operand is not a cast from the type in its descriptor");
  if (descriptor.k_group == 1) return;
  const auto is_cast_load = [](Scalar operand) {
    return operand.is(ScalarOp::kCast) && operand.operand(0).is(ScalarOp::kLoad);
  };
  expect(node->syms.size() > 1 && get_extent(node->syms.back()) == descriptor.k_group &&
             std::ranges::all_of(node->operands, is_cast_load),
         "a contraction's operands are not loads whose last K index has the extent k_group");
}

void verify_expression(Scalar body, Index indices) {
  for (const Atom* index : body->indices) {
    expect(std::ranges::contains(indices, Sym::of(*index)),
           "a loop index is used outside its loop");
  }
  std::ranges::for_each(find_nodes(ScalarOp::kContract, body), verify_contraction);
}

void verify_operation(const Constant&, Results results) { get_only_tensor(results); }

void verify_operation(const KernelCall&, Results) {}

void verify_operation(const Check&, Results results) {
  expect(results.empty(), "a check has results, expected none");
}

void verify_operation(const Extern&, Results results) {
  expect(std::ranges::all_of(results, &Value::is_tensor),
         "an operator has a result that is not a tensor");
}

void verify_operation(const Reshape& reshape, Results results) {
  expect(get_only_tensor(results) && reshape.source.is_tensor(),
         "the source of a view is not a tensor");
}

void verify_operation(const Integers& integers, Results results) {
  const Tensor result = get_only_tensor(results);
  expect(!is_float(result.dtype()) && result.dtype() != DType::kString &&
             count_elements(result.shape()) == std::ssize(integers.elements),
         "the integers do not match the result's dtype and element count");
}

void verify_operation(const Map& map, Results results) {
  const Tensor result = get_only_tensor(results);
  expect(map.get_store_indices().size() == result.rank(),
         "the index count differs from the result's rank");
  expect(map.body.dtype() == result.dtype(), "the body's dtype differs from the result's");
  verify_expression(map.body, map.indices);
}

void verify_operation(const Prefix& prefix, Results results) {
  verify_operation(prefix.terms, results);
  expect(prefix.axis < results[0].rank(), "the axis is not below the result's rank");
}

void verify_operation(const Scatter& scatter, Results results) {
  verify_operation(scatter.base, results);
  verify_expression(scatter.updates.body, scatter.updates.indices);
  expect(scatter.target_indices.size() == results[0].rank(),
         "the target index count differs from the result's rank");
}

bool has_required_parts(const Control& control, std::size_t results) {
  const std::size_t operands = control.operands.size();
  const std::size_t integers = control.integers.size();
  const std::size_t blocks = control.blocks.size();
  const auto has_parameters = [&](std::size_t parameters) {
    return std::ranges::all_of(
        control.blocks, [&](const Block& block) { return block.parameters.size() == parameters; });
  };
  const bool is_simple = blocks == 0 && results == 1;
  switch (control.kind) {
    using enum Control::Kind;
    case kIf:
      return integers == 1 && blocks == 2 && has_parameters(0);
    case kMatch:
      return operands == 1 && blocks > 0;
    case kFor:
    case kWhile:
      return integers == 1 && blocks == 1 && operands == results && has_parameters(operands + 1) &&
             (control.kind == kFor || operands > 0);
    case kCall:
      return operands > 0 && blocks == 0;
    case kClosure:
    case kTuple:
      return is_simple;
    case kField:
    case kLength:
      return is_simple && operands == 1 && integers == (control.kind == kField ? 1 : 0);
    case kSplice:
      return is_simple && operands > 0 && integers == 2;
    case kAppend:
      return is_simple && operands == 2;
    case kParallelTiles:
    case kSequentialTiles:
      return operands == 0 && integers == 2 && blocks == 1 && results == 1 && has_parameters(0);
  }
  return false;
}

void verify_tiles(const Control& control) {
  const Block& block = control.blocks[0];
  const std::int64_t axis_count = control.integers[0].constant().value_or(0);
  expect(block.statements.size() > 1 && block.results == block.statements.back()->results,
         "a tiled block must return the last of at least two Maps");
  for (const Statement* statement : block.statements) {
    const auto* map = std::get_if<Map>(&statement->operation);
    expect(map != nullptr && axis_count > 0 &&
               map->unrolled_count + axis_count < map->indices.size() &&
               std::cmp_less_equal(axis_count, statement->results[0].rank()),
           "a tiled statement is not a Map with more axes than the tiled ones");
  }
}

void verify_operation(const Control& control, Results results) {
  expect(has_required_parts(control, results.size()),
         "the operand, integer, block or result count is wrong for its kind");
  const auto are_compatible = [](Value a, Value b) {
    return find_common_type(a.type(), b.type()).has_value();
  };
  if (control.kind == Control::Kind::kParallelTiles ||
      control.kind == Control::Kind::kSequentialTiles)
    verify_tiles(control);
  for (const Block& block : control.blocks) {
    expect(std::ranges::equal(block.results, results, are_compatible),
           "a block's results do not match the statement's");
  }
}

void verify_call(const KernelCall& call, Results results, const Module& module) {
  expect(call.kernel < module.kernels.size(), "the kernel index is out of range");
  const Kernel& kernel = module.kernels[call.kernel];
  std::vector<Value> buffers(std::from_range, results);
  buffers.append_range(call.inputs);
  expect(!results.empty() && std::ranges::all_of(buffers, &Value::is_tensor) &&
             std::ranges::equal(buffers, kernel.buffers, {}, &Value::dtype, &Value::dtype) &&
             call.integers.size() == kernel.integers.size(),
         "the arguments do not match the kernel's parameters");
  expect(!call.is_in_place || !call.inputs.empty(), "an in-place call has no input");
}

void verify_kernel(const Kernel& kernel) {
  ValueSet buffers(std::from_range, kernel.buffers);
  Indices arguments = kernel.integers;
  const auto verify_closed = [&](const ExpressionNodes& nodes) {
    for (const Scalar node : nodes.scalars) {
      expect(!node.is(ScalarOp::kLoad) || buffers.contains(Tensor(node->tensor)),
             "a kernel reads a tensor that is not one of its buffers");
    }
    for (const Atom* atom : nodes.atoms) {
      expect(atom->source == nullptr && (atom->kind != AtomKind::kArgument ||
                                         std::ranges::contains(arguments, Sym::of(*atom))),
             "a kernel uses an integer that is not one of its parameters");
    }
  };
  expect(!kernel.buffers.empty(), "a kernel has no result buffer");
  if (const auto* prefix = std::get_if<Prefix>(&kernel.body)) verify_closed(collect_nodes(*prefix));
  if (const auto* scatter = std::get_if<Scatter>(&kernel.body)) {
    verify_closed(collect_nodes(*scatter));
  }
  const auto* list = std::get_if<StageList>(&kernel.body);
  if (list == nullptr) return;
  expect(!list->stages.empty() && (list->stages.size() == 1) == list->tile_indices.empty(),
         "a kernel must have one stage, or several stages and a tile index");
  arguments.append_range(list->tile_indices);
  for (const auto& [indices, unrolled_count, store] : list->stages) {
    verify_expression(store.value, indices);
    verify_closed(collect_nodes(
        {&store.value, 1}, join({indices, list->tile_counts, {store.address, store.condition}})));
    expect(store.value.dtype() == store.buffer.dtype() &&
               get_static_shape(get_extents(slice(indices, 0, unrolled_count))).has_value(),
           "a stage must store its buffer's dtype, and unroll only static extents");
    const bool is_attention = contains_op(ScalarOp::kAttention, store.value);
    for (const Scalar node : find_nodes(ScalarOp::kContract, store.value)) {
      expect(is_attention || node->contraction.rhs_layout == Contraction::RhsLayout::kPanels,
             "a contraction in a kernel has an unpacked rhs");
    }
    buffers.insert(store.buffer);
  }
}

class ScopeVerifier {
 public:
  explicit ScopeVerifier(const Module& module) : module_(module) {
    visit(module.initializer);
    visible_.insert(module.initializer.results.begin(), module.initializer.results.end());
    for (const Function& function : module.functions) visit(function.body);
  }

 private:
  void use(Value value) const {
    expect(value.defined_by<Constant>() != nullptr || visible_.contains(value),
           "a value is used where it is not defined");
  }

  void define(Value value) {
    expect(defined_.insert(value).second, "a value is defined twice");
    visible_.insert(value);
  }

  void visit(const Block& block) {
    for (const Value parameter : block.parameters) define(parameter);
    for (const Statement* statement : block.statements) visit(*statement);
    for (const Value result : block.results) use(result);
    for (const Value parameter : block.parameters) visible_.erase(parameter);
    for (const Statement* statement : block.statements) {
      for (const Value result : statement->results) visible_.erase(result);
    }
  }

  void visit(const Statement& statement) {
    if (const auto* control = std::get_if<Control>(&statement.operation)) {
      for (const Block& block : control->blocks) visit(block);
    }
    try {
      verify(statement);
      if (const auto* call = std::get_if<KernelCall>(&statement.operation)) {
        verify_call(*call, statement.results, module_);
      }
      for (const Value operand : get_operands(statement)) use(operand);
      for (const Value result : statement.results) {
        expect(result->statement == &statement, "a result belongs to another statement");
        define(result);
      }
      for (const Atom* atom : get_symbols(statement)) use(Value(atom->source));
    } catch (const Error& error) {
      fail("{} [{}]", error.what(), fmt::join(statement.origins, ", "));
    }
  }

  const Module& module_;
  ValueSet visible_;
  ValueSet defined_;
};

}  // namespace

void verify(const Statement& statement) {
  std::visit([&](const auto& operation) { verify_operation(operation, statement.results); },
             statement.operation);
}

void verify(const Module& module) {
  const ScopeVerifier verifier(module);
  std::ranges::for_each(module.kernels, verify_kernel);
}

}  // namespace lithe::ir
