#include "core/compiler/passes/data_flow.h"

#include <ranges>
#include <set>

namespace lithe::passes {
namespace {

using namespace ir;
using Kind = Control::Kind;
using Values = std::span<const Value>;

class SourceFinder {
 public:
  explicit SourceFinder(Module& module) : module_(module) {
    edit_statements(module, [&](const Statement& statement) {
      if (const auto* reshape = std::get_if<Reshape>(&statement.operation)) {
        connect_all(statement.results, {&reshape->source, 1});
      } else if (const auto* control = std::get_if<Control>(&statement.operation)) {
        add_control(*control, statement);
      }
    });
    for (const Statement* call : indirect_calls_) {
      for (const std::uint32_t function : closure_functions_) connect_call(*call, function);
    }
  }

  ValueMap<std::vector<Value>> sources;

 private:
  void connect_pairs(Values targets, Values values) {
    for (const auto [target, value] : std::views::zip(targets, values))
      sources[target].push_back(value);
  }

  void connect_all(Values targets, Values values) {
    for (const Value target : targets) sources[target].append_range(values);
  }

  void connect_call(const Statement& call, std::uint32_t function) {
    const Block& body = module_.functions[function].body;
    const Values arguments = Values(std::get<Control>(call.operation).operands).subspan(1);
    if (body.results.size() != call.results.size() || body.parameters.size() < arguments.size())
      return;
    connect_pairs(call.results, body.results);
    connect_pairs(Values(body.parameters).last(arguments.size()), arguments);
  }

  void add_control(const Control& control, const Statement& statement) {
    for (const Block& block : control.blocks) connect_pairs(statement.results, block.results);
    if (control.kind == Kind::kFor || control.kind == Kind::kWhile) {
      connect_pairs(statement.results, control.operands);
      connect_pairs(Values(control.blocks[0].parameters).subspan(1), statement.results);
    } else if (control.kind == Kind::kClosure) {
      closure_functions_.insert(control.index);
      connect_pairs(module_.functions[control.index].body.parameters, control.operands);
    } else if (control.kind == Kind::kCall) {
      const Control* callee = control.operands[0].defined_by<Control>();
      const bool is_direct = callee != nullptr && callee->kind == Kind::kClosure;
      is_direct ? connect_call(statement, callee->index) : indirect_calls_.push_back(&statement);
    } else if (control.blocks.empty()) {
      connect_all(statement.results, control.operands);
    } else {
      for (const Block& block : control.blocks) connect_all(block.parameters, control.operands);
    }
  }

  const Module& module_;
  std::set<std::uint32_t> closure_functions_;  // the possible callees of an indirect call
  std::vector<const Statement*> indirect_calls_;
};

}  // namespace

ValueMap<std::vector<Value>> find_value_sources(Module& module) {
  return SourceFinder(module).sources;
}

}  // namespace lithe::passes
