// Inspecting and editing the statements of a finished module.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/compiler/ir/build.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {

using ValueSet = std::unordered_set<Value, Hash>;
template <class T>
using ValueMap = std::unordered_map<Value, T, Hash>;

// Visits the statements of the module in execution order. New statements that `edit` builds are
// inserted before the visited one, and inherit its origins.
void edit_statements(Module& module, const std::function<void(Statement&)>& edit);
// The same for Maps only.
void edit_maps(Module& module, const std::function<void(Map&, Tensor result)>& edit);

// Replaces the definition of an existing tensor by a Map.
void redefine(Tensor tensor, const ElementFunction& element);
// Appends a Map over existing loop indices.
Tensor append_map(Map map);
// Stores `value` in a new tensor with one axis for each of `indices`, and returns the load of it.
Scalar materialize(Scalar value, Index indices, Layout layout = Layout::kAny);
// The Map that defines a load's tensor. Null if `node` is no load, or if no Map defines it.
Map* find_producer(Scalar node);
// The producer's element at the load's indices.
Scalar inline_load(const ScalarNode& load);
// Inlines the loads whose tensor satisfies `should_inline`, but not the loads that this exposes.
Scalar inline_loads(Scalar value, const std::function<bool(Tensor)>& should_inline);
// Prepends the origins of `from` to those of `to`.
void inherit_origins(Statement& to, const Statement& from);

// For each value, the statements that read it. Null represents a use as a block's result or as the
// source of a symbol.
using Consumers = ValueMap<std::vector<Statement*>>;
Consumers find_consumers(Module& module);

// The row-major address that a load reads.
Sym get_address(Scalar load);
// Whether the stride of every load along `index` is 0 or 1.
bool is_contiguous(Scalar body, Sym index);
// The loop index of the last axis whose extent is not 1.
std::optional<Sym> find_innermost_index(const Map& map);
// Whether the expression contains a kContract or a kAttention.
bool has_contraction(Scalar body);
double estimate_bytes(Tensor tensor);

}  // namespace lithe::ir
