#include "core/compiler/ir/module.h"

#include <unordered_set>

#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

void visit_blocks(Block& block, const std::function<void(Block&)>& visit) {
  for (Statement* statement : block.statements) {
    if (auto* control = std::get_if<Control>(&statement->operation)) {
      for (Block& inner : control->blocks) visit_blocks(inner, visit);
    }
  }
  visit(block);
}

}  // namespace

Scalar Value::operator[](Index index) const {
  return make({.op = ScalarOp::kLoad, .dtype = dtype(), .syms = index, .tensor = node_});
}

void for_each_block(Module& module, const std::function<void(Block&)>& visit) {
  visit_blocks(module.initializer, visit);
  for (Function& function : module.functions) visit_blocks(function.body, visit);
}

std::vector<Value> get_operands(const Statement& statement) {
  const Operation& operation = statement.operation;
  std::vector<Value> operands;
  if (const auto* reshape = std::get_if<Reshape>(&operation)) operands = {reshape->source};
  if (const auto* call = std::get_if<Extern>(&operation)) operands = call->inputs;
  if (const auto* call = std::get_if<KernelCall>(&operation)) operands = call->inputs;
  if (const auto* control = std::get_if<Control>(&operation)) operands = control->operands;
  for (const Scalar node : collect_nodes(operation).scalars) {
    if (node.is(ScalarOp::kLoad)) operands.emplace_back(node->tensor);
  }
  std::unordered_set<Value, Hash> seen;
  std::erase_if(operands, [&](Value value) { return !value || !seen.insert(value).second; });
  return operands;
}

std::vector<const Atom*> get_symbols(const Statement& statement) {
  std::vector<Sym> roots;
  for (const Atom* atom : collect_nodes(statement.operation).atoms) {
    if (atom->source != nullptr) roots.push_back(Sym::of(*atom));
  }
  for (const Value result : statement.results) {
    roots.insert(roots.end(), result.shape().begin(), result.shape().end());
  }
  std::vector<const Atom*> atoms = collect_nodes({}, roots).atoms;
  std::erase_if(atoms, [](const Atom* atom) { return atom->source == nullptr; });
  return atoms;
}

}  // namespace lithe::ir
