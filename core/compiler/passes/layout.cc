// Every tensor in memory is row-major. Another layout is a row-major tensor with its axes in
// another order, and a view that restores the order, which is then inlined into its consumers.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

// More index arithmetic than this is cheaper to do once, in a copy.
constexpr std::size_t kMaxViewAtomCount = 48;

bool is_view(const Map& map) {
  if (!map.body.is(ScalarOp::kLoad) || !map.store_indices.empty()) return false;
  std::vector<const Atom*> atoms = collect_nodes({}, map.body->syms).atoms;
  std::erase_if(atoms, [](auto* atom) { return atom->indices.empty() && atom->scalar == nullptr; });
  const auto is_regular = [](const Atom* atom) {
    return atom->kind == AtomKind::kIndex || is_division(*atom);
  };
  if (atoms.size() > kMaxViewAtomCount || !std::ranges::all_of(atoms, is_regular)) return false;
  const std::optional<Sym> innermost = find_innermost_index(map);
  return map.layout == Layout::kAny || !innermost ||
         get_stride(get_address(map.body), *innermost) == 1;
}

class ViewInliner {
 public:
  void inline_views(Statement& statement) {
    if (!is_kernel(statement.operation)) return;
    Rewriter({.build = [&](ScalarNode node) {
      const bool reads_view = node.op == ScalarOp::kLoad && views_.contains(Value(node.tensor));
      return reads_view ? inline_load(node) : make(std::move(node));
    }}).apply(statement.operation);
  }

  // Whether the statement is a view, which is then inlined into its consumers.
  bool record_view(const Statement& statement) {
    const auto* map = std::get_if<Map>(&statement.operation);
    if (map == nullptr || !is_view(*map)) return false;
    views_.insert(statement.results[0]);
    return true;
  }

 private:
  ValueSet views_;
};

// The load whose order the Map should follow: the one that covers most of its axes.
std::optional<Scalar> find_main_input(const Map& map) {
  Scalar body = map.body;
  if (body.is(ScalarOp::kAttention)) body = find_nodes(ScalarOp::kContract, body)[0].operand(0);
  std::optional<Scalar> best;
  std::pair<std::ptrdiff_t, double> best_score;
  for (const Scalar load : find_nodes(ScalarOp::kLoad, body)) {
    const auto axis_count =
        std::ranges::count_if(map.indices, [&](Sym i) { return load.depends_on(i); });
    const std::pair score{axis_count, estimate_bytes(Tensor(load->tensor))};
    if (axis_count > 1 && score > best_score) {
      best = load;
      best_score = score;
    }
  }
  return best;
}

// The Map's axis_count, outermost first in the memory of its main input.
std::vector<std::size_t> compute_memory_order(const Map& map, Scalar load) {
  // An axis that the load does not depend on stays after the preceding axis.
  // Of two axes that index the same source axis, the one with the smaller stride is inner.
  std::vector<std::pair<std::size_t, double>> sort_keys(map.indices.size());
  const Indices origin(sort_keys.size());
  for (std::size_t axis = 0; axis < sort_keys.size(); ++axis) {
    if (axis > 0) sort_keys[axis] = sort_keys[axis - 1];
    for (std::size_t source = 0; source < load->syms.size(); ++source) {
      const Sym source_index = load->syms[source];
      if (!source_index.depends_on(map.indices[axis])) continue;
      const double stride =
          estimate(substitute(source_index, map.indices, replace_at(origin, axis, 1))) -
          estimate(substitute(source_index, map.indices, origin));
      sort_keys[axis] = {source, stride == 0 ? -HUGE_VAL : -std::abs(stride)};
    }
  }
  if (map.body.is(ScalarOp::kAttention)) sort_keys.back().first = kMaxRank;
  std::vector<std::size_t> order(sort_keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t axis) { return sort_keys[axis]; });
  return order;
}

void follow_main_input(Map& map, Tensor result, const ValueSet& outputs) {
  const bool is_fixed = map.layout != Layout::kAny ||
                        (has_contraction(map.body) && !map.body.is(ScalarOp::kAttention));
  const std::optional<Scalar> load = is_fixed ? std::nullopt : find_main_input(map);
  if (!load) return;
  const std::vector<std::size_t> order = compute_memory_order(map, *load);
  if (std::ranges::is_sorted(order)) return;
  // An output would have to be copied back into its own order, as a KV cache would.
  if (outputs.contains(result) && order.back() + 1 == order.size()) return;
  Indices stored_indices;
  for (const std::size_t axis : order) stored_indices.push_back(map.indices[axis]);
  const Tensor stored = append_map({stored_indices, map.body});
  result->known_elements.clear();
  map.body = stored[stored_indices];
}

}  // namespace

void assign_layouts(Module& module, const PassContext& /*context*/) {
  ValueSet outputs;
  for_each_block(module,
                 [&](Block& block) { outputs.insert(block.results.begin(), block.results.end()); });
  ViewInliner inliner;
  edit_statements(module, [&](Statement& statement) {
    inliner.inline_views(statement);
    auto* map = std::get_if<Map>(&statement.operation);
    if (map == nullptr || inliner.record_view(statement)) return;
    follow_main_input(*map, statement.results[0], outputs);
    inliner.record_view(statement);
  });
}

void inline_views(Module& module) {
  ViewInliner inliner;
  edit_statements(module, [&](Statement& statement) {
    inliner.inline_views(statement);
    inliner.record_view(statement);
  });
  remove_dead_code(module);
}

}  // namespace lithe::passes
