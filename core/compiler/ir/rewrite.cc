#include "core/compiler/ir/rewrite.h"

#include <algorithm>
#include <unordered_set>

#include "core/compiler/ir/context.h"

namespace lithe::ir {
namespace {

// Calls `on_scalar` and `on_sym` with each expression that an operation contains.
template <class AnyOperation, class OnScalar, class OnSym>
void for_each_expression(AnyOperation& operation, OnScalar on_scalar, OnSym on_sym) {
  const auto on_syms = [&](auto& syms) { std::ranges::for_each(syms, std::ref(on_sym)); };
  const auto on_map = [&](auto& map) {
    on_syms(map.indices);
    on_scalar(map.body);
    on_syms(map.store_indices);
  };
  if (auto* map = std::get_if<Map>(&operation)) on_map(*map);
  if (auto* prefix = std::get_if<Prefix>(&operation)) on_map(prefix->terms);
  if (auto* scatter = std::get_if<Scatter>(&operation)) {
    on_map(scatter->base);
    on_map(scatter->updates);
    on_syms(scatter->target_indices);
  }
  if (auto* integers = std::get_if<Integers>(&operation)) on_syms(integers->elements);
  if (auto* call = std::get_if<KernelCall>(&operation)) on_syms(call->integers);
  if (auto* control = std::get_if<Control>(&operation)) on_syms(control->integers);
  if (auto* check = std::get_if<Check>(&operation)) {
    on_sym(check->condition);
    on_syms(check->arguments);
  }
}

class Collector {
 public:
  void add(Sym value) {
    for_each_atom(value, [&](const Atom* atom) { add(atom); });
  }

  void add(ExpressionNode root) {
    const auto enter = [&](ExpressionNode node, const auto& push) {
      if (!seen_.insert(get_identity(node)).second) return false;
      for_each_operand(node, push);
      return true;
    };
    visit_post_order(root, enter, [&](ExpressionNode node) {
      if (const Scalar* scalar = std::get_if<Scalar>(&node))
        return nodes.scalars.push_back(*scalar);
      nodes.atoms.push_back(std::get<const Atom*>(node));
    });
  }

  ExpressionNodes nodes;

 private:
  std::unordered_set<const void*> seen_;
};

}  // namespace

// Whether the node has a result already, or gets one from a rule that replaces it.
bool Rewriter::try_replace(const Atom* atom) {
  if (atoms_.contains(atom)) return true;
  const std::optional<Sym> result = rules_.atom ? rules_.atom(*atom) : std::nullopt;
  if (result) atoms_.emplace(atom, *result);
  return result.has_value();
}

bool Rewriter::try_replace(Scalar value) {
  if (scalars_.contains(value)) return true;
  const std::optional<Scalar> result = rules_.before ? rules_.before(value) : std::nullopt;
  if (result) scalars_.emplace(value, *result);
  return result.has_value();
}

// The only operand to rewrite, if this is a guard whose condition becomes constant.
std::optional<Scalar> Rewriter::find_taken_operand(Scalar value) {
  if (!value.is(ScalarOp::kGuard)) return std::nullopt;
  return (*this)(value->syms[0]).constant().transform([&](std::int64_t condition) {
    return value.operand(condition == 0 ? 1 : 0);
  });
}

void Rewriter::rebuild_node(const Atom* atom) {
  const std::vector<Sym> operands = (*this)(atom->operands);
  if (atom->kind == AtomKind::kRead) {
    atoms_.emplace(atom, read_index(scalars_.at(Scalar::of(*atom->scalar)), operands[0]));
  } else {
    atoms_.emplace(atom, operands == atom->operands ? Sym::of(*atom) : rebuild(*atom, operands));
  }
}

void Rewriter::rebuild_node(Scalar value) {
  if (const std::optional<Scalar> taken = find_taken_operand(value)) {
    scalars_.emplace(value, scalars_.at(*taken));
    return;
  }
  ScalarNode node = *value;
  node.syms = (*this)(node.syms);
  for (Scalar& operand : node.operands) operand = scalars_.at(operand);
  if (rules_.build) {
    scalars_.emplace(value, rules_.build(std::move(node)));
  } else {
    scalars_.emplace(value, StructuralKey()(node, *value) ? value : make(std::move(node)));
  }
}

void Rewriter::rewrite_reachable(ExpressionNode root) {
  const auto enter = [&](ExpressionNode node, const auto& push) {
    if (std::visit([&](auto x) { return try_replace(x); }, node)) return false;
    const Scalar* scalar = std::get_if<Scalar>(&node);
    if (const auto taken = scalar == nullptr ? std::nullopt : find_taken_operand(*scalar)) {
      push(*taken);
    } else {
      for_each_operand(node, push);
    }
    return true;
  };
  visit_post_order(root, enter, [&](ExpressionNode node) {
    std::visit([&](auto x) { rebuild_node(x); }, node);
  });
}

Sym Rewriter::rewrite(const Atom& atom) {
  if (const auto found = atoms_.find(&atom); found != atoms_.end()) return found->second;
  rewrite_reachable(&atom);
  return atoms_.at(&atom);
}

Sym Rewriter::operator()(Sym value) {
  Sym total = value.offset();
  std::vector<Term> unchanged;
  for (const Term& term : value.terms()) {
    if (std::ranges::all_of(term.factors, [&](auto* x) { return rewrite(*x).atom() == x; })) {
      unchanged.push_back(term);
      continue;
    }
    Sym product = term.coefficient;
    for (const Atom* factor : term.factors) product = product * rewrite(*factor);
    total = total + product;
  }
  return unchanged.size() == value.terms().size() ? value : total + Sym::sum(std::move(unchanged));
}

Scalar Rewriter::operator()(Scalar value) {
  rewrite_reachable(value);
  return scalars_.at(value);
}

std::vector<Sym> Rewriter::operator()(std::span<const Sym> values) {
  std::vector<Sym> results;
  for (const Sym value : values) results.push_back((*this)(value));
  return results;
}

std::vector<Scalar> Rewriter::operator()(std::span<const Scalar> values) {
  std::vector<Scalar> results;
  for (const Scalar value : values) results.push_back((*this)(value));
  return results;
}

void Rewriter::apply(Operation& operation) {
  const auto update = [this](auto& value) { value = (*this)(value); };
  for_each_expression(operation, update, update);
}

template <class Expression>
Expression substitute(Expression value, std::span<const Sym> from, std::span<const Sym> to) {
  std::vector<const Atom*> atoms;
  for (const Sym sym : from) atoms.push_back(sym.atom());
  const bool only_indices = std::ranges::all_of(
      atoms, [](const Atom* atom) { return atom == nullptr || atom->kind == AtomKind::kIndex; });
  const auto is_independent = [&](const IndexSet& indices) {
    return only_indices && std::ranges::find_first_of(indices, atoms) == indices.end();
  };
  return Rewriter({
      .atom = [&](const Atom& atom) -> std::optional<Sym> {
        const auto found = std::ranges::find(atoms, &atom);
        if (found != atoms.end()) return to[found - atoms.begin()];
        return is_independent(atom.indices) ? std::optional(Sym::of(atom)) : std::nullopt;
      },
      .before =
          [&](Scalar x) { return is_independent(x->indices) ? std::optional(x) : std::nullopt; },
  })(value);
}

template Sym substitute(Sym, std::span<const Sym>, std::span<const Sym>);
template Scalar substitute(Scalar, std::span<const Sym>, std::span<const Sym>);
template std::vector<Scalar> substitute(std::vector<Scalar>, std::span<const Sym>,
                                        std::span<const Sym>);
template Indices substitute(Indices, std::span<const Sym>, std::span<const Sym>);

Scalar replace(Scalar value, Scalar from, Scalar to) {
  return Rewriter(
      {.before = [&](Scalar x) { return x == from ? std::optional(to) : std::nullopt; }})(value);
}

Scalar get_element(const Map& map, std::span<const Sym> index) {
  return substitute(map.body, map.indices, index);
}

ExpressionNodes collect_nodes(std::span<const Scalar> scalars, std::span<const Sym> syms) {
  Collector collector;
  for (const Scalar scalar : scalars) collector.add(scalar);
  for (const Sym sym : syms) collector.add(sym);
  return std::move(collector.nodes);
}

ExpressionNodes collect_nodes(const Operation& operation) {
  Collector collector;
  const auto add = [&](auto value) { collector.add(value); };
  for_each_expression(operation, add, add);
  return std::move(collector.nodes);
}

std::vector<Scalar> collect_scalars(Scalar value) {
  return collect_nodes(std::span(&value, 1)).scalars;
}

std::vector<const Atom*> collect_atoms(Sym value) {
  return collect_nodes({}, std::span(&value, 1)).atoms;
}

std::vector<Scalar> find_nodes(ScalarOp op, Scalar value) {
  std::vector<Scalar> nodes = collect_scalars(value);
  std::erase_if(nodes, [&](Scalar node) { return !node.is(op); });
  return nodes;
}

bool contains_op(ScalarOp op, Scalar value) { return !find_nodes(op, value).empty(); }

}  // namespace lithe::ir
