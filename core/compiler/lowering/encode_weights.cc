// Decides how each weight is stored, once for all its consumers, entries and targets.
//
// Lowering gives each consumer of a weight its own form of it: packed, transposed or offset. Forms
// that together are no larger than the weight are folded and stored. Otherwise only one form is
// stored. Gathers read their rows from it, and the other forms are derived from it at load time, as
// forms that are larger than their source always are.

#include <algorithm>
#include <ranges>

#include "core/compiler/lowering/deduplicate_constants.h"
#include "core/compiler/lowering/invert_layout.h"

namespace lithe::lowering {
namespace {

using enum ScalarOp;

// Storing all the forms may exceed storing one by this factor, which allows for their padding.
constexpr double kMaxStoredSizeRatio = 1.25;

bool is_large(Tensor tensor) { return estimate_bytes(tensor) > passes::kNegligibleBytes; }

struct Weight {
  Tensor source;
  // The folded functions of `source`, and `source` itself, that are read after compile time.
  std::vector<Tensor> forms;
};

class WeightEncoder {
 public:
  WeightEncoder(Module& module, const ConstantAnalysis& constants)
      : constants_(constants), consumers_(find_consumers(module)) {
    edit_statements(module, [&](Statement& statement) { record_statement(statement); });
    for_each_block(module, [&](Block& block) {
      for (const Value result : block.results) record_use(result);
    });
  }

  // Redirects the consumers of each weight, and returns the forms to derive at load time.
  ValueSet encode() && {
    for (const Weight& weight : weights_) encode(weight);
    return std::move(derived_);
  }

 private:
  [[nodiscard]] bool is_folded(const Statement* statement) const {
    return statement != nullptr && statement->results.size() == 1 &&
           constants_.is_folded(statement->results[0]);
  }

  // The large constant of which `value` is a form, or null.
  [[nodiscard]] Tensor find_source(Value value) const {
    if (value.defined_by<Constant>() != nullptr) return is_large(value) ? value : Tensor();
    const auto found = sources_.find(value);
    return found == sources_.end() ? Tensor() : found->second;
  }

  void record_statement(const Statement& statement) {
    std::vector<Value> operands = get_operands(statement);
    if (!is_folded(&statement)) {
      for (const Value operand : operands) record_use(operand);
      return;
    }
    const Tensor result = statement.results[0];
    const Map* map = result.defined_by<Map>();
    const auto is_pointwise = [](Scalar x) { return !binds_indices(x->op) && !x.is(kChecked); };
    std::erase_if(operands, std::not_fn(is_large));
    if (map != nullptr && is_large(result) && operands.size() == 1 &&
        std::ranges::all_of(collect_scalars(map->body), is_pointwise)) {
      sources_[result] = find_source(operands[0]);
    }
  }

  void record_use(Value value) {
    const Tensor source = find_source(value);
    if (!source || !used_.insert(value).second) return;
    const auto [entry, is_new] = weight_indices_.emplace(source, weights_.size());
    if (is_new) weights_.push_back({source, {}});
    weights_[entry->second].forms.push_back(value);
  }

  // The definition of a form with its intermediate forms inlined, so that it loads the source.
  [[nodiscard]] Map compose(Tensor form) const {
    Map map = *form.defined_by<Map>();
    const auto is_intermediate = [&](Tensor x) { return sources_.contains(x) && sources_.at(x); };
    for (Scalar previous; previous != map.body;) {
      previous = std::exchange(map.body, inline_loads(map.body, is_intermediate));
    }
    return map;
  }

  // Whether the consumer stays fast if it reads `source` in another layout: it runs only once, or
  // it gathers a few rows.
  [[nodiscard]] bool accepts_any_layout(const Statement* consumer, Tensor source) const {
    if (consumer == nullptr || !is_kernel(consumer->operation)) return false;
    if (constants_.is_constant(consumer->results[0])) return true;
    const auto is_gather = [](Scalar load) {
      return !collect_nodes({}, load->syms).scalars.empty();
    };
    return std::ranges::all_of(collect_nodes(consumer->operation).scalars, [&](Scalar node) {
      if (node.is(kLoad)) return node->tensor != source.node() || is_gather(node);
      return !node.is(kContract) || !std::ranges::contains(collect_scalars(node), source.node(),
                                                           [](Scalar x) { return x->tensor; });
    });
  }

  struct Encoding {
    Tensor stored;
    Map decoder;  // the source, as a function of `stored`
  };

  [[nodiscard]] Encoding select_encoding(const Weight& weight) const {
    const Tensor source = weight.source;
    const auto accepts = [&](const Statement* x) { return accepts_any_layout(x, source); };
    if (std::ranges::all_of(consumers_.at(source), accepts)) {
      for (const Tensor form : weight.forms) {
        if (form == source) continue;
        if (const auto decoder = invert_layout(compose(form), form, source))
          return {form, *decoder};
      }
    }
    const Indices indices = make_indices(source.shape());
    return {source, {indices, source[indices]}};
  }

  void encode(const Weight& weight) {
    if (weight.forms.size() == 1) return;
    const auto [stored, decoder] = select_encoding(weight);
    double total_bytes = 0;
    for (const Tensor form : weight.forms) total_bytes += estimate_bytes(form);
    if (total_bytes <= kMaxStoredSizeRatio * estimate_bytes(stored)) return;

    Rewriter decode({.build = [&](ScalarNode node) {
      return node.tensor == weight.source.node() ? get_element(decoder, node.syms)
                                                 : make(std::move(node));
    }});
    for (Statement* consumer : consumers_.at(weight.source)) {
      if (stored != weight.source && !is_folded(consumer)) decode.apply(consumer->operation);
    }
    // All definitions are composed first, since one form may be an intermediate of another.
    std::vector<std::pair<Tensor, Map>> definitions;
    for (const Tensor form : weight.forms) {
      if (form != weight.source) definitions.emplace_back(form, compose(form));
    }
    for (auto& [form, definition] : definitions) {
      if (form != stored) {
        definition.body = decode(definition.body);
        derived_.insert(form);
      }
      form->statement->operation = definition;
    }
  }

  const ConstantAnalysis& constants_;
  Consumers consumers_;
  ValueMap<Tensor> sources_;
  ValueSet used_;
  std::vector<Weight> weights_;
  ValueMap<std::size_t> weight_indices_;
  ValueSet derived_;
};

// Folds what is stored. Whatever depends on a derived form becomes derived too.
void fold_stored_tensors(Module& module, const PassContext& context,
                         const ConstantAnalysis& constants, ValueSet& derived) {
  std::vector<Statement*> statements;
  edit_statements(module, [&](Statement& statement) {
    if (!is_kernel(statement.operation) || !constants.is_folded(statement.results[0])) return;
    const auto is_derived = [&](Value value) { return derived.contains(value); };
    if (is_derived(statement.results[0]) ||
        std::ranges::any_of(get_operands(statement), is_derived)) {
      derived.insert(statement.results[0]);
    } else {
      statements.push_back(&statement);
    }
  });
  if (!statements.empty()) context.evaluate_constants(statements, module);
  for_each_block(module, [](Block& block) {
    std::erase_if(block.statements, [](const Statement* statement) {
      return std::holds_alternative<Constant>(statement->operation);
    });
  });
}

// Moves the derived forms, the other load-time constants and their operands to the initializer.
void move_to_initializer(Module& module, ValueSet derived) {
  const ConstantAnalysis constants = analyze_constants(module);
  std::vector<Statement*> statements;
  edit_statements(module, [&](Statement& statement) { statements.push_back(&statement); });
  const auto is_derived = [&](const Statement* statement) {
    return is_kernel(statement->operation) && derived.contains(statement->results[0]);
  };
  for (const Statement* statement : std::views::reverse(statements)) {
    const auto* map = std::get_if<Map>(&statement->operation);
    if (map != nullptr && constants.expanding.contains(statement->results[0]) &&
        is_computed_at_load(*map)) {
      derived.insert(statement->results[0]);
    }
    if (is_derived(statement)) derived.insert_range(get_operands(*statement));
  }
  const std::unordered_set<const Statement*> existing(std::from_range,
                                                      module.initializer.statements);
  for_each_block(module, [&](Block& block) { std::erase_if(block.statements, is_derived); });
  std::erase_if(statements,
                [&](const Statement* x) { return !is_derived(x) && !existing.contains(x); });
  module.initializer.statements = std::move(statements);
}

}  // namespace

void encode_weights(Module& module, const PassContext& context) {
  const ConstantAnalysis constants = analyze_constants(module);
  deduplicate_constants(module, constants);
  ValueSet derived = WeightEncoder(module, constants).encode();
  fold_stored_tensors(module, context, constants, derived);
  move_to_initializer(module, std::move(derived));
}

}  // namespace lithe::lowering
