#include <algorithm>
#include <ranges>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

void remove_dead_statements(Block& block, ValueSet& live) {
  live.insert(block.results.begin(), block.results.end());
  std::vector<Statement*> kept;
  for (Statement* statement : std::views::reverse(block.statements)) {
    // A statement without results is a check.
    const auto is_live = [&](Value value) { return live.contains(value); };
    if (!statement->results.empty() && std::ranges::none_of(statement->results, is_live)) continue;
    kept.push_back(statement);
    if (auto* control = std::get_if<Control>(&statement->operation)) {
      for (Block& inner : control->blocks) remove_dead_statements(inner, live);
    }
    for (const Value operand : get_operands(*statement)) live.insert(operand);
    for (const Atom* symbol : get_symbols(*statement)) live.emplace(symbol->source);
  }
  block.statements.assign(kept.rbegin(), kept.rend());
}

}  // namespace

void remove_dead_code(Module& module) {
  ValueSet live;
  for (ir::Function& function : module.functions) remove_dead_statements(function.body, live);
  // The initializer returns exactly the values that the functions read, which passes may change.
  Block& initializer = module.initializer;
  initializer.results.clear();
  for (const Statement* statement : initializer.statements) {
    std::ranges::copy_if(statement->results, std::back_inserter(initializer.results),
                         [&](Value value) { return live.contains(value); });
  }
  remove_dead_statements(initializer, live);
}

}  // namespace lithe::passes
