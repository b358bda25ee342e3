#include "core/compiler/ir/control.h"

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

using Kind = Control::Kind;

// Without a limit, `let a = (a, a);` would double the size of a type on every line.
constexpr std::size_t kMaxTypeParts = 4096;
// Bodies are rebuilt and branches specialized, so nesting multiplies the work.
constexpr std::size_t kMaxValues = 1'000'000;

std::size_t count_parts(const Type& type) {
  std::size_t count = 1;
  for (const Type& child : type.children) count += count_parts(child);
  return count;
}

bool is_always_true(Tensor flag) { return get_known_elements(flag) == std::vector<Sym>{1}; }

Value append_one(Control control, const Type& type) {
  if (count_parts(type) > kMaxTypeParts) fail("a type has more than {} parts", kMaxTypeParts);
  return append(std::move(control), std::span(&type, 1)).results[0];
}

Type make_counter_type() { return make_tensor_type(DType::kI64, {}); }

constexpr int kMaxTraceDepth = 4;

// The same value, with elements of small integer tensors as symbols, traced through the Maps
// that define them. A condition then needs no kernel, and equal conditions are the same Sym.
Scalar trace_symbols(Scalar value, int depth) {
  return Rewriter({.before = [&](Scalar load) -> std::optional<Scalar> {
    if (!load.is(ScalarOp::kLoad) || is_float(load.dtype())) return std::nullopt;
    const Tensor x(load->tensor);
    const bool is_short = get_static_shape(x.shape()) && estimate_count(x.shape()) <= kMaxRank;
    if (!is_short || !get_static_shape(load->syms) || x.dtype() == DType::kString)
      return std::nullopt;
    if (const Map* map = x.defined_by<Map>(); map != nullptr && depth > 0) {
      const Scalar element = trace_symbols(get_element(*map, load->syms), depth - 1);
      if (element.sym()) return element;
    }
    const std::int64_t index = flatten(load->syms, x.shape()).offset();
    const std::vector<Sym> elements = read_elements(x);
    if (x.dtype() == DType::kU64 || index < 0 || index >= std::ssize(elements)) return load;
    return integer(elements[index], x.dtype());
  }})(value);
}

// The types of a block's results, without the extents that are defined inside it.
std::vector<Type> get_exported_types(const Block& block) {
  std::uint32_t first_id = std::numeric_limits<std::uint32_t>::max();
  for (const Value value : block.parameters) first_id = std::min(first_id, value->id);
  for (const Statement* statement : block.statements) {
    for (const Value value : statement->results) first_id = std::min(first_id, value->id);
  }
  std::vector<Type> types = get_types(block.results);
  for (Type& type : types) type = erase_newer_extents(std::move(type), first_id);
  return types;
}

Values append_choice(Control control) {
  std::vector<Type> types = get_exported_types(control.blocks[0]);
  for (const Block& block : std::span(control.blocks).subspan(1)) {
    const std::vector<Type> others = get_exported_types(block);
    if (others.size() != types.size()) {
      fail("one branch returns {} values, but another returns {}", types.size(), others.size());
    }
    for (std::size_t i = 0; i < types.size(); ++i) {
      std::optional<Type> common = find_common_type(types[i], others[i]);
      if (!common) {
        fail("one branch returns {}, but another returns {}", to_string(types[i]),
             to_string(others[i]));
      }
      types[i] = std::move(*common);
    }
  }
  return append(std::move(control), types).results;
}

// Builds the body until the state types are valid for the next iteration too. They only widen.
Block build_to_fixed_point(std::vector<Type>& types, const LoopBody& body) {
  while (true) {
    std::vector<Type> parameters = types;
    parameters.insert(parameters.begin(), make_counter_type());
    Block block = make_block(parameters, [&](const Values& values) {
      return body(get_counter(values[0]), Values(values.begin() + 1, values.end()));
    });
    if (block.results.size() < types.size()) {
      fail("the loop body returns {} values, expected at least {} (the loop-carried values)",
           block.results.size(), types.size());
    }
    const std::vector<Type> next = get_exported_types(block);
    bool is_fixed_point = true;
    for (std::size_t i = 0; i < types.size(); ++i) {
      std::optional<Type> common = find_common_type(types[i], next[i]);
      if (!common) {
        fail("a loop-carried value starts as {}, but becomes {}", to_string(types[i]),
             to_string(next[i]));
      }
      is_fixed_point = is_fixed_point && *common == types[i];
      types[i] = std::move(*common);
    }
    if (is_fixed_point) return block;
  }
}

Type add_element_types(Type container, const Values& elements) {
  for (const Value element : elements) {
    const Type single{.kind = container.kind, .children = {element.type()}};
    std::optional<Type> common = find_common_type(container, single);
    if (!common) {
      fail("element type is {}, expected {} (the type of the other elements)",
           to_string(element.type()), to_string(container.children[0]));
    }
    container = std::move(*common);
  }
  return container;
}

}  // namespace

Tensor refine_extents(Tensor x, const Shape& shape) {
  if (shape == x.shape()) return x;
  // A Map can still be fused. Any other tensor is in memory, and needs no copy.
  if (x.defined_by<Map>() != nullptr) return map(shape, [&](Index i) { return x[i]; });
  const Type type = make_tensor_type(x.dtype(), shape);
  return append(Reshape{x}, std::span(&type, 1)).results[0];
}

Sym get_counter(Value counter) {
  return intern({.kind = AtomKind::kElement,
                 .source = counter.node(),
                 .range = {0, std::numeric_limits<std::int64_t>::max() - 1}});
}

Sym read_condition(Tensor condition) {
  if (!condition.is_tensor() || condition.dtype() != DType::kBool) {
    fail("condition type is {}, expected a bool tensor", to_string(condition.type()));
  }
  require(equal(count_elements(condition.shape()), 1), "the condition has {} elements, expected 1",
          {count_elements(condition.shape())});
  const Tensor scalar = get_static_shape(condition.shape()) ? condition : reshape(condition, {});
  return trace_symbols(scalar[Indices(scalar.rank())], kMaxTraceDepth)
      .sym()
      .value_or(read_elements(scalar)[0]);
}

std::optional<bool> find_known_condition(Sym condition) {
  if (const auto constant = condition.constant()) return *constant != 0;
  const Sym opposite = logical_not(condition);
  for (const OpenBlock& open : Context::current().open_blocks) {
    if (open.checked_conditions.contains(condition)) return true;
    if (open.checked_conditions.contains(opposite)) return false;
  }
  return std::nullopt;
}

Block make_block(std::span<const Type> parameters,
                 const std::function<Values(const Values&)>& body) {
  if (Context::current().values.size() > kMaxValues) {
    fail("the branches and loops expand to more than {} values", kMaxValues);
  }
  Block block;
  for (const Type& type : parameters) block.parameters.push_back(make_value(type));
  {
    const BlockScope scope(block);
    block.results = body(block.parameters);
  }
  return block;
}

Block make_branch(Sym condition, const std::function<Values()>& body) {
  return make_block({}, [&](const Values&) {
    Context::current().open_blocks.back().checked_conditions.insert(condition);
    return body();
  });
}

Values inline_block(const Block& block) {
  std::vector<Statement*>& statements = Context::current().open_blocks.back().block->statements;
  statements.insert(statements.end(), block.statements.begin(), block.statements.end());
  return block.results;
}

Values branch(Sym condition, Block if_true, Block if_false) {
  Control control{.kind = Kind::kIf, .integers = {condition}};
  control.blocks.push_back(std::move(if_true));
  control.blocks.push_back(std::move(if_false));
  return append_choice(std::move(control));
}

Values match(Value subject, std::vector<Block> arms) {
  return append_choice({.kind = Kind::kMatch, .operands = {subject}, .blocks = std::move(arms)});
}

Values loop(const Loop& header, const LoopBody& body) {
  // Streaming models run a recurrent layer for one step, which then fuses with its neighbors.
  if (header.kind == Kind::kFor && header.trip_count == 1) return body(0, header.state);
  std::vector<Type> types =
      header.state_types.empty() ? get_types(header.state) : header.state_types;
  if (header.kind == Kind::kWhile && types.at(0) != make_tensor_type(DType::kBool, {})) {
    fail("loop condition type is {}, expected bool[]", to_string(types[0]));
  }
  Block block = build_to_fixed_point(types, body);
  Values state = header.state;
  // Each collected tensor becomes additional state, which starts with no rows.
  const std::vector<Type> results = get_exported_types(block);
  for (std::size_t i = state.size(); i < results.size(); ++i) {
    Type& type = types.emplace_back(results[i]);
    type.extents.at(0).reset();
    Shape empty;
    for (const std::optional<Sym>& extent : type.extents) empty.push_back(extent.value_or(0));
    state.push_back(map(empty, [&](Index) { return integer(0, type.dtype); }));
    block.parameters.push_back(make_value(type));
    const BlockScope scope(block);
    block.results[i] = append_rows(block.parameters.back(), block.results[i]);
  }
  Control control{
      .kind = header.kind, .operands = std::move(state), .integers = {header.trip_count}};
  if (header.kind == Kind::kWhile && is_always_true(header.state[0]) &&
      is_always_true(block.results[0])) {
    control.kind = Kind::kFor;
  }
  control.blocks.push_back(std::move(block));
  return append(std::move(control), types).results;
}

Values make_stacking_loop(const Loop& header, const LoopBody& body) {
  Values results = loop(header, [&](Sym iteration, const Values& state) {
    Values next = body(iteration, state);
    for (std::size_t i = state.size(); i < next.size(); ++i) {
      if (!next[i].is_tensor())
        fail("scan output type is {}, expected a tensor", to_string(next[i].type()));
      next[i] = reshape(next[i], join({{1}, next[i].shape()}));
    }
    return next;
  });
  const bool may_stop_early =
      header.kind == Kind::kWhile && results[0].defined_by<Control>()->kind == Kind::kWhile;
  if (may_stop_early) return results;
  const Sym rows = max(header.trip_count, 0);
  for (Tensor& stack : std::span(results).subspan(header.state.size())) {
    stack = refine_extents(stack, replace_at(stack.shape(), 0, rows));
  }
  return results;
}

Tensor append_rows(Tensor x, Tensor rows) {
  if (!x.is_tensor() || !rows.is_tensor() || x.dtype() != rows.dtype() || x.rank() != rows.rank() ||
      x.rank() == 0) {
    fail("cannot append rows of {} to {}: expected tensors of one dtype and one nonzero rank",
         to_string(rows.type()), to_string(x.type()));
  }
  for (std::size_t axis = 1; axis < x.rank(); ++axis) {
    const Sym earlier = x.shape()[axis];
    const Sym later = rows.shape()[axis];
    require(logical_or(equal(x.shape()[0], 0), equal(earlier, later)),
            "an appended tensor has extent {}, expected {} (that of the earlier rows)",
            {later, earlier});
  }
  return append_one(
      {.kind = Kind::kAppend, .operands = {x, rows}},
      make_tensor_type(x.dtype(), replace_at(rows.shape(), 0, x.shape()[0] + rows.shape()[0])));
}

Value make_tagged_tuple(const Type& type, Values fields, std::uint32_t tag) {
  return append_one({.kind = Kind::kTuple, .operands = std::move(fields), .index = tag}, type);
}

Value make_container(TypeKind kind, Values elements, DType dtype) {
  const Type type = add_element_types({.kind = kind, .dtype = dtype}, elements);
  return make_tagged_tuple(type, std::move(elements));
}

std::optional<Values> get_known_fields(Value x) {
  const Control* control = x.defined_by<Control>();
  if (control == nullptr || control->kind != Kind::kTuple) return std::nullopt;
  return control->operands;
}

Sym length(Value container) {
  if (const auto fields = get_known_fields(container)) return std::ssize(*fields);
  if (container.type().children.empty()) return 0;
  return get_counter(
      append_one({.kind = Kind::kLength, .operands = {container}}, make_counter_type()));
}

Value field(Value x, Sym index) {
  const auto fields = get_known_fields(x);
  if (fields && index.constant()) return fields->at(index.offset());
  const std::vector<Type>& types = x.type().children;
  if (types.empty()) fail("an element is read from {}, which is empty", to_string(x.type()));
  const Type& type = types.at(x.type().kind == TypeKind::kTuple ? index.offset() : 0);
  if (type.any_rank) {
    fail(
        "an element is read from {}, so its rank is unknown; for an input, specify the elements' "
        "shape with --shape",
        to_string(x.type()));
  }
  return append_one({.kind = Kind::kField, .operands = {x}, .integers = {index}}, type);
}

Value splice(Value sequence, Sym index, Sym count, const Values& elements) {
  // Short lists are copied, so that their elements stay known. Long ones grow in place.
  constexpr std::size_t kMaxCopiedElements = 256;
  std::optional<Values> fields = get_known_fields(sequence);
  if (fields && fields->size() < kMaxCopiedElements && index.constant() && count.constant()) {
    const auto first = fields->begin() + index.offset();
    fields->insert(fields->erase(first, first + count.offset()), elements.begin(), elements.end());
    return make_container(TypeKind::kSequence, std::move(*fields),
                          to_value_type(sequence.type()).children[0].dtype);
  }
  Control control{.kind = Kind::kSplice, .operands = elements, .integers = {index, count}};
  control.operands.insert(control.operands.begin(), sequence);
  return append_one(std::move(control), add_element_types(sequence.type(), elements));
}

Value make_closure(const Type& type, std::uint32_t function, Values captures) {
  return append_one({.kind = Kind::kClosure, .operands = std::move(captures), .index = function},
                    type);
}

Values call(Value closure, const Values& arguments, std::span<const Type> results) {
  Control control{.kind = Kind::kCall, .operands = arguments};
  control.operands.insert(control.operands.begin(), closure);
  return append(std::move(control), results).results;
}

}  // namespace lithe::ir
