#include "core/compiler/passes/value_facts.h"

#include <algorithm>
#include <cmath>

#include "core/compiler/ir/edit.h"

namespace lithe::passes {
namespace {

using namespace ir;
using enum ScalarOp;
using Margin = std::optional<double>;

Margin combine(Margin a, Margin b, const auto& operation) {
  return a && b ? Margin(operation(*a, *b)) : std::nullopt;
}

ValueFacts multiply(Scalar a, Scalar b, const FactTable& facts) {
  const Margin product = combine(facts.at(a).margin, facts.at(b).margin, std::multiplies());
  return a == b ? ValueFacts{product.value_or(0), true} : ValueFacts{product};
}

ValueFacts infer_facts(Scalar node, const FactTable& facts) {
  const auto get_margin = [&](std::size_t index) { return facts.at(node.operand(index)).margin; };
  switch (node->op) {
    case kLiteral:
      return {node.number() >= 0 ? node.number() : std::nullopt};
    case kInteger:
      return {node->syms[0].range().low >= 0 ? Margin(0) : std::nullopt};
    case kLoad: {
      const Map* producer = find_producer(node);
      return producer == nullptr ? ValueFacts() : facts.at(producer->body);
    }
    case kCast:
      return facts.at(node.operand(0));
    case kReduce:
      return node->combiner == kMul ? ValueFacts() : facts.at(node.operand(0));
    case kExp:
      return {1};
    case kAbs:
      return {get_margin(0).value_or(0)};
    case kSqrt:
      return {get_margin(0).transform([](double x) { return std::sqrt(x); })};
    case kAdd:
      return {combine(get_margin(0), get_margin(1), std::plus())};
    case kMul:
      return multiply(node.operand(0), node.operand(1), facts);
    case kMulAdd:
      return {combine(multiply(node.operand(0), node.operand(1), facts).margin, get_margin(2),
                      std::plus())};
    case kDiv:
      return {combine(get_margin(0), get_margin(1), [](double, double) { return 0; })};
    case kMax:
      return {std::max(get_margin(0), get_margin(1))};
    case kMin:
    case kGuard:
      return {std::min(get_margin(0), get_margin(1))};
    case kSelect:
      return {std::min(get_margin(1), get_margin(2))};
    default:
      return {};
  }
}

}  // namespace

FactTable infer_value_facts(Module& module) {
  FactTable facts;
  edit_statements(module, [&](const Statement& statement) {
    for (const Scalar node : collect_nodes(statement.operation).scalars) {
      if (!facts.contains(node)) facts.emplace(node, infer_facts(node, facts));
    }
  });
  return facts;
}

}  // namespace lithe::passes
