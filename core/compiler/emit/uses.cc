#include "core/compiler/emit/uses.h"

#include <algorithm>

namespace lithe::emit {
namespace {

using namespace ir;

std::span<const Block> get_blocks(const Statement& statement) {
  const auto* control = std::get_if<Control>(&statement.operation);
  return control == nullptr ? std::span<const Block>() : control->blocks;
}

template <class T>
void add_once(std::vector<T>& list, T item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

Uses::Uses(const Module& module) {
  record_uses(module.initializer, global_sources_[&module.initializer]);
  derived_.insert(module.initializer.results.begin(), module.initializer.results.end());
  for (const ir::Function& function : module.functions) {
    record_uses(function.body, global_sources_[&function.body]);
  }
  record_captures(module.initializer);
  for (const ir::Function& function : module.functions) record_captures(function.body);
}

Value Uses::get_alias_root(Value value) const {
  while (value.defined_by<Reshape>() != nullptr && !escapes(value)) {
    value = value.defined_by<Reshape>()->source;
  }
  return value;
}

std::span<const Atom* const> Uses::get_used_symbols(Value value) const {
  const auto found = symbols_.find(value);
  return found == symbols_.end() ? std::span<const Atom* const>() : found->second;
}

std::vector<Value> Uses::get_captures(const Statement& statement) const {
  std::vector<Value> values;
  for (const Block& block : get_blocks(statement)) {
    const std::vector<Value>& captures = captures_.at(&block);
    values.insert(values.end(), captures.begin(), captures.end());
  }
  return values;
}

std::vector<Value> Uses::get_reads(const Statement& statement) const {
  std::vector<Value> values = get_captures(statement);
  for (const Value operand : get_operands(statement)) values.push_back(get_alias_root(operand));
  return values;
}

void Uses::record_uses(const Block& block, std::vector<Value>& global_sources) {
  for (const Statement* statement : block.statements) {
    const bool takes_objects = std::holds_alternative<Control>(statement->operation) ||
                               std::holds_alternative<Extern>(statement->operation);
    for (const Value operand : get_operands(*statement)) {
      takes_objects ? record_escape(operand) : record_use(operand);
    }
    const auto* call = std::get_if<KernelCall>(&statement->operation);
    if (call != nullptr && call->is_in_place) {
      record_escape(call->inputs[0]);
      record_escape(statement->results[0]);
    }
    for (const Atom* atom : get_symbols(*statement)) {
      const Value source(atom->source);
      // A result's shape may be its own dimensions, which does not require reading them.
      if (source->statement == statement) continue;
      record_escape(source);
      add_once(symbols_[source], atom);
      if (source.defined_by<Constant>() != nullptr || derived_.contains(source)) {
        add_once(global_sources, source);
      }
    }
    for (const Block& inner : get_blocks(*statement)) record_uses(inner, global_sources);
  }
  for (const Value result : block.results) record_escape(result);
}

void Uses::record_use(Value value) {
  if (value.defined_by<Constant>() != nullptr && used_.insert(value).second) {
    constants_.push_back(value);
  }
}

void Uses::record_escape(Value value) {
  record_use(value);
  // A view of an arena would keep all of it alive, so its source escapes too.
  while (escaping_.insert(value).second && value.defined_by<Reshape>() != nullptr) {
    value = value.defined_by<Reshape>()->source;
  }
}

void Uses::record_captures(const Block& block) {
  std::unordered_set<Value, Hash> seen(block.parameters.begin(), block.parameters.end());
  std::vector<Value> captures;
  const auto record = [&](Value value) {
    if (seen.insert(value).second) captures.push_back(value);
  };
  for (const Statement* statement : block.statements) {
    for (const Block& inner : get_blocks(*statement)) record_captures(inner);
    std::ranges::for_each(get_reads(*statement), record);
    seen.insert(statement->results.begin(), statement->results.end());
  }
  std::ranges::for_each(block.results, record);
  captures_.emplace(&block, std::move(captures));
}

}  // namespace lithe::emit
