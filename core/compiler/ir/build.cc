#include "core/compiler/ir/build.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/fold.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

// Enough for any list of shapes, pads or axes. Larger constants fold through their kernels.
constexpr std::int64_t kMaxSmallElementCount = 2 * kMaxRank;

bool is_small(std::span<const Sym> shape) {
  return get_static_shape(shape) && estimate_count(shape) <= kMaxSmallElementCount;
}

Tensor append_tensor(Operation operation, DType dtype, const Shape& shape) {
  const Type type = make_tensor_type(dtype, shape);
  return append(std::move(operation), std::span(&type, 1)).results[0];
}

Map make_identity_map(Tensor x) {
  const Indices indices = make_indices(x.shape());
  return {indices, x[indices]};
}

Tensor make_constant(std::span<const Scalar> elements, DType dtype, const Shape& shape) {
  const Allocation memory = allocate(elements.size() * get_byte_width(dtype));
  for (std::size_t i = 0; i < elements.size(); ++i) {
    write_element(elements[i], memory.view, static_cast<std::int64_t>(i));
  }
  HostTensor tensor{.dtype = dtype, .data = memory.share()};
  for (const Sym extent : shape) tensor.shape.push_back(extent.offset());
  return constant(std::move(tensor));
}

// Unrolls small reductions, so that they can fold.
Scalar unroll_reductions(Scalar value) {
  return Rewriter({.build = [](ScalarNode node) {
    const Shape extents = binds_indices(node.op) ? get_extents(node.syms) : Shape();
    if (node.op != ScalarOp::kReduce || !is_small(extents)) return make(std::move(node));
    Scalar total = identity(node.combiner, node.dtype);
    for (std::int64_t i = 0; i < count_elements(extents).offset(); ++i) {
      const Scalar term = substitute(node.operands[0], node.syms, unflatten(i, extents));
      total = make(node.combiner, {total, term});
    }
    return total;
  }})(value);
}

// The elements of a small Map, if some of them may fold.
std::vector<Scalar> evaluate_small_elements(const Map& map, const Shape& shape) {
  if (!is_small(shape) || map.body.dtype() == DType::kString) return {};
  const auto is_known = [](Scalar load) {
    return Tensor(load->tensor).defined_by<Constant>() != nullptr ||
           !load->tensor->known_elements.empty();
  };
  const std::vector<Scalar> loads = find_nodes(ScalarOp::kLoad, map.body);
  const bool may_fold = std::ranges::all_of(loads, is_known) ||
                        (!is_float(map.body.dtype()) && std::ranges::any_of(loads, is_known));
  if (!may_fold) return {};
  std::vector<Scalar> elements;
  for (std::int64_t i = 0; i < count_elements(shape).offset(); ++i) {
    elements.push_back(unroll_reductions(get_element(map, unflatten(i, shape))));
  }
  return elements;
}

std::string format_message(std::string_view message, std::span<const Sym> arguments) {
  std::string text(message);
  std::size_t offset = 0;
  for (const Sym argument : arguments) {
    offset = text.find("{}", offset);
    if (offset == std::string::npos) break;
    const std::string value = to_string(argument);
    text.replace(offset, 2, value);
    offset += value.size();
  }
  return text;
}

}  // namespace

BlockScope::BlockScope(Block& block) { Context::current().open_blocks.push_back({&block, {}}); }

BlockScope::~BlockScope() { Context::current().open_blocks.pop_back(); }

OriginScope::OriginScope(std::string origin)
    : outer_(std::exchange(Context::current().origin, std::move(origin))) {}

OriginScope::~OriginScope() { Context::current().origin = std::move(outer_); }

Type make_tensor_type(DType dtype, const Shape& shape) {
  return {.dtype = dtype, .extents = {shape.begin(), shape.end()}};
}

Value make_value(Type type) {
  if (type.extents.size() > kMaxRank) {
    fail("tensor rank is {}, expected at most {}", type.extents.size(), kMaxRank);
  }
  std::deque<ValueNode>& values = Context::current().values;
  ValueNode& node = values.emplace_back();
  node.id = static_cast<std::uint32_t>(values.size());
  for (std::optional<Sym>& extent : type.extents) {
    if (!extent) {
      extent = intern({.kind = AtomKind::kDimension,
                       .source = &node,
                       .ordinal = static_cast<std::int64_t>(node.shape.size()),
                       .range = {0, kMaxExtent}});
    }
    node.shape.push_back(*extent);
  }
  // This fails on a negative or an overflowing size.
  if (const auto extents = get_static_shape(node.shape)) compute_size_bytes(type.dtype, *extents);
  node.type = std::move(type);
  return Value(&node);
}

Statement& append(Operation operation, std::span<const Type> results) {
  Context& context = Context::current();
  Statement& statement = context.statements.emplace_back(Statement{std::move(operation), {}, {}});
  if (!context.origin.empty()) statement.origins = {context.origin};
  for (const Type& type : results) {
    statement.results.push_back(make_value(type));
    statement.results.back()->statement = &statement;
  }
  if (!std::holds_alternative<Constant>(statement.operation)) {
    context.open_blocks.back().block->statements.push_back(&statement);
  }
  return statement;
}

Tensor constant(HostTensor tensor) {
  const DType dtype = tensor.dtype;
  const Shape shape = to_shape(tensor.shape);
  return append_tensor(Constant{std::move(tensor)}, dtype, shape);
}

Tensor integers(std::vector<Sym> elements, const Shape& shape, DType dtype) {
  const Range limits = get_range(dtype);
  const std::string message = fmt::format("{{}} does not fit in {}", get_name(dtype));
  std::vector<Scalar> scalars;
  for (const Sym element : elements) {
    if (element.range().low < limits.low)
      require(less(limits.low - 1, element), message, {element});
    if (element.range().high > limits.high) {
      require(less(element, limits.high + 1), message, {element});
    }
    scalars.push_back(integer(element, dtype));
  }
  if (get_static_shape(elements)) return make_constant(scalars, dtype, shape);
  const Tensor result = append_tensor(Integers{elements}, dtype, shape);
  result->known_elements.assign(elements.begin(), elements.end());
  return result;
}

Tensor map(const Shape& shape, const ElementFunction& element, Layout layout) {
  Map result_map{make_indices(shape), 0, layout};
  result_map.body = element(result_map.indices);
  const DType dtype = result_map.body.dtype();
  if (result_map.body->adopts_type) result_map.body = cast(result_map.body, dtype);
  if (count_elements(shape) == 0 && get_static_shape(shape)) return make_constant({}, dtype, shape);

  const std::vector<Scalar> elements = evaluate_small_elements(result_map, shape);
  if (elements.empty()) return append_tensor(result_map, dtype, shape);
  if (std::ranges::all_of(elements, [](Scalar x) { return x.is(ScalarOp::kLiteral); })) {
    return make_constant(elements, dtype, shape);
  }
  std::vector<std::optional<Sym>> known;
  Integers symbolic;
  for (const Scalar scalar : elements) {
    const std::optional<Sym> sym = known.emplace_back(scalar.sym());
    if (sym) symbolic.elements.push_back(*sym);
  }
  const bool all_known = symbolic.elements.size() == elements.size();
  const Tensor result = append_tensor(all_known ? Operation(symbolic) : result_map, dtype, shape);
  if (!symbolic.elements.empty()) result->known_elements = std::move(known);
  return result;
}

Scalar reduce(ScalarOp combiner, const Shape& extents, const ElementFunction& term) {
  const Indices indices = make_indices(extents);
  const Scalar body = term(indices);
  return make({.op = ScalarOp::kReduce,
               .dtype = make(combiner, {body, body}).dtype(),
               .operands = {body},
               .syms = indices,
               .combiner = combiner});
}

Scalar contract(const Shape& k_extents, const ElementFunction& lhs, const ElementFunction& rhs) {
  const Indices indices = make_indices(k_extents);
  const Scalar a = lhs(indices);
  const Scalar b = rhs(indices);
  return make(
      {.op = ScalarOp::kContract, .dtype = (a * b).dtype(), .operands = {a, b}, .syms = indices});
}

Tensor reshape(Tensor x, const Shape& shape) {
  if (shape == x.shape()) return x;
  require_equal(count_elements(x.shape()), count_elements(shape),
                "the input has {} elements, but the new shape has {}");
  return map(shape, [&](Index i) { return x[reindex(i, shape, x.shape())]; });
}

Tensor prefix(ScalarOp combiner, Tensor x, std::size_t axis) {
  const Map terms = make_identity_map(x);
  const DType dtype = make(combiner, {terms.body, terms.body}).dtype();
  return append_tensor(Prefix{terms, axis, combiner}, dtype, x.shape());
}

Tensor scatter(Tensor base, Tensor updates, const std::function<Indices(Index)>& get_target,
               std::optional<ScalarOp> combiner) {
  Scatter operation{make_identity_map(base), make_identity_map(updates), {}, combiner};
  operation.target_indices = get_target(operation.updates.indices);
  if (base.dtype() != updates.dtype()) {
    fail("updates dtype is {}, expected {} (the data's dtype)", get_name(updates.dtype()),
         get_name(base.dtype()));
  }
  if (combiner) make(*combiner, {operation.base.body, operation.updates.body});
  return append_tensor(operation, base.dtype(), base.shape());
}

std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char character : text)
    escaped.append(character == '{' || character == '}' ? 2 : 1, character);
  return escaped;
}

void require(Sym condition, std::string_view message, std::vector<Sym> arguments) {
  if (condition == 0) throw Error(format_message(message, arguments));
  Context& context = Context::current();
  const auto has_checked = [&](const OpenBlock& open) {
    return open.checked_conditions.contains(condition);
  };
  if (condition.constant() || std::ranges::any_of(context.open_blocks, has_checked)) return;
  context.open_blocks.back().checked_conditions.insert(condition);
  const std::string location = context.origin.empty() ? "" : escape_braces(context.origin) + ": ";
  append(Check{condition, location + std::string(message), std::move(arguments)}, {});
}

Sym require_equal(Sym a, Sym b, std::string_view message) {
  require(equal(a, b), message, {a, b});
  const auto count_atoms = [](Sym x) { return collect_atoms(x).size(); };
  return count_atoms(b) < count_atoms(a) ? b : a;
}

Sym require_extent(Sym value) {
  require(less(-1, value), "extent is {}, expected at least 0", {value});
  // The VM would reject such an extent too, but could not name the node.
  const auto is_data = [](const Atom* atom) { return atom->kind == AtomKind::kElement; };
  if (value.range().low > kMaxExtent || std::ranges::any_of(collect_atoms(value), is_data)) {
    require(less_equal(value, kMaxExtent), "extent is {}, expected at most {}",
            {value, kMaxExtent});
  }
  return max(value, 0);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(join({Shape(b.size() - a.size(), 1), a}), b);
  Shape result = a;
  for (std::size_t axis = a.size() - b.size(); axis < a.size(); ++axis) {
    const Sym x = a[axis];
    const Sym y = b[axis - (a.size() - b.size())];
    result[axis] = broadcast_extents(x, y);
    // A dynamic extent that absorbs the other was checked against it when it was created.
    if (!result[axis].constant() && (result[axis] == x || result[axis] == y)) continue;
    require(logical_or(equal(x, y), logical_or(equal(x, 1), equal(y, 1))),
            fmt::format("sizes {{}} and {{}} on axis {} cannot be broadcast together", axis),
            {x, y});
  }
  return result;
}

std::optional<std::vector<Sym>> get_known_elements(Tensor x) {
  const bool may_be_known = x.defined_by<Constant>() != nullptr || !x->known_elements.empty();
  if (!may_be_known || is_float(x.dtype())) return std::nullopt;
  std::vector<Sym> elements;
  for (std::int64_t i = 0; i < count_elements(x.shape()).offset(); ++i) {
    const std::optional<Sym> element = x[unflatten(i, x.shape())].sym();
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::vector<Sym> read_elements(Tensor x) {
  if (is_float(x.dtype()) || x.dtype() == DType::kString) {
    fail("dtype is {}, expected an integer type", get_name(x.dtype()));
  }
  if (!get_static_shape(x.shape())) {
    fail("an integer list has shape {}, expected a length that is known when compiling",
         to_string(x.shape()));
  }
  const Range range = x.dtype() == DType::kU64 ? Range() : get_range(x.dtype());
  std::vector<Sym> elements;
  for (std::int64_t i = 0; i < count_elements(x.shape()).offset(); ++i) {
    const std::optional<Sym> known = x[unflatten(i, x.shape())].sym();
    const Atom read{.kind = AtomKind::kElement, .source = x.node(), .ordinal = i, .range = range};
    elements.push_back(known ? *known : intern(read));
  }
  return elements;
}

}  // namespace lithe::ir
