#include "core/compiler/ir/edit.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace lithe::ir {
namespace {

void edit_block(Block& block, const std::function<void(Statement&)>& edit) {
  const BlockScope scope(block);
  for (Statement* statement : std::exchange(block.statements, {})) {
    const std::size_t first_new = block.statements.size();
    edit(*statement);
    for (Statement* added : std::span(block.statements).subspan(first_new)) {
      inherit_origins(*added, *statement);
    }
    block.statements.push_back(statement);
    if (auto* control = std::get_if<Control>(&statement->operation)) {
      for (Block& inner : control->blocks) edit_block(inner, edit);
    }
  }
}

}  // namespace

void edit_statements(Module& module, const std::function<void(Statement&)>& edit) {
  edit_block(module.initializer, edit);
  for (ir::Function& function : module.functions) edit_block(function.body, edit);
}

void edit_maps(Module& module, const std::function<void(Map&, Tensor)>& edit) {
  edit_statements(module, [&](Statement& statement) {
    if (auto* map = std::get_if<Map>(&statement.operation)) edit(*map, statement.results[0]);
  });
}

void redefine(Tensor tensor, const ElementFunction& element) {
  const Indices indices = make_indices(tensor.shape());
  tensor->statement->operation = Map{indices, element(indices)};
}

Tensor append_map(Map map) {
  const Type type = make_tensor_type(map.body.dtype(), get_extents(map.indices));
  return append(std::move(map), std::span(&type, 1)).results[0];
}

Scalar materialize(Scalar value, Index indices, Layout layout) {
  const Indices own_indices = make_indices(get_extents(indices));
  return append_map({own_indices, substitute(value, indices, own_indices), layout})[indices];
}

Map* find_producer(Scalar node) {
  return node.is(ScalarOp::kLoad) ? Tensor(node->tensor).defined_by<Map>() : nullptr;
}

Scalar inline_load(const ScalarNode& load) {
  return get_element(*Tensor(load.tensor).defined_by<Map>(), load.syms);
}

Scalar inline_loads(Scalar value, const std::function<bool(Tensor)>& should_inline) {
  return Rewriter({.build = [&](ScalarNode node) {
    const bool is_inlined = node.op == ScalarOp::kLoad && should_inline(Tensor(node.tensor));
    return is_inlined ? inline_load(node) : make(std::move(node));
  }})(value);
}

void inherit_origins(Statement& to, const Statement& from) {
  // Enough to find a kernel in a profile.
  constexpr std::size_t kMaxOrigins = 24;
  auto insertion_point = to.origins.begin();
  for (const std::string& origin : from.origins) {
    if (to.origins.size() < kMaxOrigins && !std::ranges::contains(to.origins, origin)) {
      insertion_point = to.origins.insert(insertion_point, origin) + 1;
    }
  }
}

Consumers find_consumers(Module& module) {
  Consumers consumers;
  std::unordered_set<const Atom*> symbols;
  for_each_block(module, [&](Block& block) {
    for (Statement* statement : block.statements) {
      for (const Value operand : get_operands(*statement)) consumers[operand].push_back(statement);
      for (const Atom* symbol : get_symbols(*statement)) {
        if (symbols.insert(symbol).second) consumers[Value(symbol->source)].push_back(nullptr);
      }
    }
    for (const Value result : block.results) consumers[result].push_back(nullptr);
  });
  return consumers;
}

Sym get_address(Scalar load) { return flatten(load->syms, load->tensor->shape); }

bool is_contiguous(Scalar body, Sym index) {
  return std::ranges::all_of(find_nodes(ScalarOp::kLoad, body), [&](Scalar load) {
    const std::optional<Sym> stride = get_stride(get_address(load), index);
    return stride && stride->range().within({0, 1});
  });
}

std::optional<Sym> find_innermost_index(const Map& map) {
  const auto last = std::ranges::find_if(map.indices.rbegin(), map.indices.rend(),
                                         [](Sym index) { return !index.constant(); });
  return last == map.indices.rend() ? std::nullopt : std::optional(*last);
}

bool has_contraction(Scalar body) {
  return std::ranges::any_of(collect_scalars(body), [](Scalar node) {
    return node.is(ScalarOp::kContract) || node.is(ScalarOp::kAttention);
  });
}

double estimate_bytes(Tensor tensor) {
  return estimate_count(tensor.shape()) * static_cast<double>(get_byte_width(tensor.dtype()));
}

}  // namespace lithe::ir
