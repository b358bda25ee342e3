// If, Loop and Scan.
#include "core/compiler/ops/control_flow.h"

#include <algorithm>
#include <exception>
#include <limits>

#include "core/compiler/ir/context.h"
#include "core/compiler/ir/control.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// Each nesting level of specialization may double the program size.
constexpr std::size_t kMaxSpecializationDepth = 12;

// A branch's block, or its type error, which applies only to the inputs that take the branch.
struct BranchResult {
  std::optional<Block> block;
  std::string error;
};

BranchResult try_build_branch(Sym condition, const std::function<Values()>& body) {
  try {
    return {make_branch(condition, body)};
  } catch (const RankConflict&) {
    throw;
  } catch (const UnreadParameterError&) {
    throw;
  } catch (const Error& error) {
    return {std::nullopt, error.what()};
  }
}

Values inline_only_branch(Sym condition, const Block& block, std::string_view other_error) {
  require(condition, std::string(kFailedBranchMessage) + escape_braces(other_error));
  return inline_block(block);
}

Values build_branches(const Node& n, Sym condition, const std::function<Values(bool)>& body) {
  if (const std::optional<bool> taken = find_known_condition(condition)) return body(*taken);
  BranchResult then_result = try_build_branch(condition, [&] { return body(true); });
  BranchResult else_result = try_build_branch(logical_not(condition), [&] { return body(false); });
  if (!then_result.block && !else_result.block) throw Error(then_result.error);
  if (!else_result.block)
    return inline_only_branch(condition, *then_result.block, else_result.error);
  if (!then_result.block)
    return inline_only_branch(logical_not(condition), *else_result.block, then_result.error);
  for (std::size_t i = 0;
       i < std::min(then_result.block->results.size(), else_result.block->results.size()); ++i) {
    const std::size_t a = then_result.block->results[i].rank();
    const std::size_t b = else_result.block->results[i].rank();
    if (a == b) continue;
    throw RankConflict(
        fmt::format("{}: a result has rank {} or {} depending on the inputs, expected "
                    "a static rank; --shape may determine it",
                    n.get_label(), a, b),
        condition);
  }
  return branch(condition, std::move(*then_result.block), std::move(*else_result.block));
}

// Lowers an If. If its branches differ in rank, the remaining nodes are compiled once for each
// branch.
class Conditional {
 public:
  explicit Conditional(const Node& n)
      : node_(n),
        then_graph_(n.get_graph("then_branch")),
        else_graph_(n.get_graph("else_branch")),
        condition_(read_condition(n.input(0))),
        first_inner_id_(Context::current().values.size() + 1) {}

  Values build() const {
    return build_with_continuation([](const Values& outputs) { return outputs; });
  }

 private:
  Values build_with_continuation(const std::function<Values(const Values&)>& next) const {
    Values outputs;
    try {
      outputs = build_branches(node_, condition_, [&](bool taken) {
        return (taken ? then_graph_ : else_graph_).import({});
      });
    } catch (const RankConflict& conflict) {
      if (!node_.import_remaining_nodes || is_newer(conflict.condition, first_inner_id_) ||
          Context::current().open_blocks.size() > kMaxSpecializationDepth) {
        throw;
      }
      return build_branches(node_, conflict.condition, [&](bool) {
        return build_with_continuation(node_.import_remaining_nodes);
      });
    }
    return next(outputs);
  }

  const Node& node_;
  const Graph& then_graph_;
  const Graph& else_graph_;
  Sym condition_;
  std::uint32_t first_inner_id_;
};

Values lower_if(const Node& n) { return Conditional(n).build(); }

Values get_input_range(const Node& n, std::size_t begin, std::size_t end) {
  Values values;
  for (std::size_t i = begin; i < end; ++i) values.push_back(n.value(i));
  return values;
}

// Exporters declare a loop's counter and condition either as scalars or with shape [1].
Shape get_declared_shape(const Graph& body, std::size_t parameter) {
  if (parameter >= body.parameters.size() || !body.parameters[parameter]) return {};
  return Shape(body.parameters[parameter]->extents.size(), 1);
}

Tensor to_bool_scalar(Tensor condition) {
  if (!condition.is_tensor() || condition.dtype() != DType::kBool) {
    fail("the condition has type {}, expected a bool tensor", to_string(condition.type()));
  }
  return reshape(condition, {});
}

Values lower_loop(const Node& n) {
  const Graph& body = n.get_graph("body");
  Loop header{
      .kind = Control::Kind::kWhile,
      .trip_count = n.has_input(0) ? n.integer_input(0) : std::numeric_limits<std::int64_t>::max(),
      .state = get_input_range(n, 2, n.inputs.size())};
  const Tensor true_value = integers({1}, {}, DType::kBool);
  header.state.insert(header.state.begin(),
                      n.has_input(1) ? to_bool_scalar(n.input(1)) : true_value);
  Values results = make_stacking_loop(header, [&](Sym iteration, const Values& state) {
    Values arguments = state;
    arguments[0] = integers({1}, get_declared_shape(body, 1), DType::kBool);
    arguments.insert(arguments.begin(), integers({iteration}, get_declared_shape(body, 0)));
    Values next = body.import(arguments);
    if (next.empty()) fail("the body returns 0 values, expected at least the condition");
    next[0] = to_bool_scalar(next[0]);
    for (std::size_t i = 1; i < std::min(state.size(), next.size()); ++i) {
      if (state[i].type().kind == TypeKind::kOptional &&
          next[i].type().kind != TypeKind::kOptional) {
        next[i] = make_container(TypeKind::kOptional, {next[i]});
      }
    }
    return next;
  });
  results.erase(results.begin());
  return results;
}

// The entry at `index` of a list attribute that defaults to zeros.
std::int64_t get_list_entry(const Node& n, std::string_view attribute, std::size_t index) {
  if (!n.has(attribute)) return 0;
  const Ints list = n.get<Ints>(attribute);
  if (index >= list.size()) {
    fail("the attribute '{}' has {} entries, expected at least {}", attribute, list.size(),
         index + 1);
  }
  return list[index];
}

std::size_t get_scan_input_count(const Node& n, std::size_t available) {
  const auto count = static_cast<std::size_t>(n.get_positive("num_scan_inputs"));
  if (count > available)
    fail("the attribute 'num_scan_inputs' is {}, expected at most the input count {}", count,
         available);
  return count;
}

// Moves the iteration axis of `stack` from axis 0 to its `scan_output_axes` entry, and reverses it
// according to `scan_output_directions`.
Tensor arrange_scan_output(const Node& n, Tensor stack, std::size_t output) {
  const std::size_t axis =
      normalize_axis(get_list_entry(n, "scan_output_axes", output), stack.rank());
  const bool is_reversed = get_list_entry(n, "scan_output_directions", output) != 0;
  return move_axis(is_reversed ? flip(stack, 0) : stack, 0, axis);
}

// `inputs` contains the state and then the scan inputs. `limit` overrides the trip count.
Values build_scan(const Node& n, const Values& inputs, std::optional<Sym> limit = {}) {
  const std::size_t state_count = inputs.size() - get_scan_input_count(n, inputs.size());
  const std::span scanned = std::span(inputs).subspan(state_count);
  std::vector<std::size_t> axes;
  std::optional<Sym> extent;
  for (const Tensor x : scanned) {
    axes.push_back(normalize_axis(get_list_entry(n, "scan_input_axes", axes.size()), x.rank()));
    const Sym input_extent = x.shape()[axes.back()];
    extent = require_equal(extent.value_or(input_extent), input_extent,
                           "the scan inputs have lengths {} and {}, expected the same length");
  }
  const Sym trip_count = limit.value_or(*extent);
  require(in_bounds(trip_count, *extent + 1), "a sequence length is {}, expected 0 to {}",
          {trip_count, *extent});
  const std::string_view directions = n.version < 9 ? "directions" : "scan_input_directions";
  const Values state(inputs.begin(), inputs.begin() + state_count);
  return make_stacking_loop(trip_count, state, [&](Sym iteration, Values arguments) {
    for (std::size_t i = 0; i < scanned.size(); ++i) {
      const Sym index =
          get_list_entry(n, directions, i) != 0 ? trip_count - 1 - iteration : iteration;
      arguments.push_back(select_index(scanned[i], axes[i], index));
    }
    return n.get_graph("body").import(arguments);
  });
}

// In opset 8 every input has a batch axis, and each batch entry may have its own length.
Values lower_batched_scan(const Node& n) {
  const Sym batch = n.input_of_rank_at_least(1, 1).shape()[0];
  for (std::size_t i = n.has_input(0) ? 0 : 1; i < n.inputs.size(); ++i) {
    require_equal(batch, n.input_of_rank_at_least(i, 1).shape()[0],
                  "the inputs have batch sizes {} and {}, expected the same size");
  }
  const std::size_t state_count =
      n.inputs.size() - 1 - get_scan_input_count(n, n.inputs.size() - 1);
  const Sym steps = n.input_of_rank_at_least(n.inputs.size() - 1, 2).shape()[1];
  return make_stacking_loop(batch, {}, [&](Sym batch_index, const Values&) {
    Values inputs;
    for (std::size_t i = 1; i < n.inputs.size(); ++i)
      inputs.push_back(select_index(n.input(i), 0, batch_index));
    if (!n.has_input(0)) return build_scan(n, inputs);
    Values results =
        build_scan(n, inputs, read_elements(select_index(n.input(0, 1), 0, batch_index))[0]);
    for (Tensor& x : std::span(results).subspan(state_count)) {
      x = map(replace_at(x.shape(), 0, steps), [&](Index i) {
        return guard(less(i[0], x.shape()[0]), x[i], integer(0, x.dtype()));
      });
    }
    return results;
  });
}

Values lower_scan(const Node& n) {
  if (n.version < 9) return lower_batched_scan(n);
  Values results = build_scan(n, get_input_range(n, 0, n.inputs.size()));
  // The body may have no scan outputs.
  n.ignore_attributes({"scan_output_axes", "scan_output_directions"});
  const std::size_t state_count = n.inputs.size() - get_scan_input_count(n, n.inputs.size());
  for (std::size_t i = state_count; i < results.size(); ++i) {
    results[i] = arrange_scan_output(n, results[i], i - state_count);
  }
  return results;
}

}  // namespace

OperatorList get_control_flow_operators() {
  return {
      {"If", 1, lower_if},
      {"Loop", 1, lower_loop},
      {"Scan", 8, lower_scan},
  };
}

}  // namespace lithe::ops
