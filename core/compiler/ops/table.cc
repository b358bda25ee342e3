#include "core/compiler/ops/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <tuple>

#include "core/compiler/ops/control_flow.h"
#include "core/compiler/ops/extern.h"

namespace lithe::ops {

// clang-format off
#define LITHE_OPERATOR_FAMILIES(X) \
  X(get_activation_operators) \
  X(get_arithmetic_operators) \
  X(get_attention_operators) \
  X(get_container_operators) \
  X(get_contraction_operators) \
  X(get_control_flow_operators) \
  X(get_conversion_operators) \
  X(get_convolution_operators) \
  X(get_einsum_operators) \
  X(get_fused_operators) \
  X(get_generation_operators) \
  X(get_group_query_attention_operators) \
  X(get_indexing_operators) \
  X(get_library_call_operators) \
  X(get_movement_operators) \
  X(get_multi_head_attention_operators) \
  X(get_normalization_operators) \
  X(get_pooling_operators) \
  X(get_quantization_operators) \
  X(get_recurrent_operators) \
  X(get_reduction_operators) \
  X(get_resize_operators) \
  X(get_sampling_operators) \
  X(get_shape_operators) \
  X(get_signal_operators)
// clang-format on

#define LITHE_DECLARE_FAMILY(get_family) OperatorList get_family();
LITHE_OPERATOR_FAMILIES(LITHE_DECLARE_FAMILY)
#undef LITHE_DECLARE_FAMILY

namespace {

auto get_sort_key(const Operator& entry) { return std::tuple(entry.domain, entry.name); }

OperatorList collect_operators() {
  OperatorList operators;
#define LITHE_ADD_FAMILY(get_family) operators.append_range(get_family());
  LITHE_OPERATOR_FAMILIES(LITHE_ADD_FAMILY)
#undef LITHE_ADD_FAMILY
  std::ranges::sort(operators, {}, get_sort_key);
  return operators;
}

struct InertAttribute {
  std::string_view op;  // empty for every operator
  std::string_view name;
};

// The attributes that cannot affect a result.
constexpr auto kInertAttributes = std::to_array<InertAttribute>({
    {"", "consumed_inputs"},                         // a memory hint, before opset 6
    {"EmbedLayerNormalization", "mask_index_type"},  // for shape inference
    {"LinearAttention", "chunk_size"},               // a tiling hint
    {"MatMulNBits", "accuracy_level"},               // permits a lower precision
    {"RotaryEmbedding", "is_packed_batching"},       // disables a check in ONNX Runtime
    {"RotaryEmbedding", "scale"},                    // unused by ONNX Runtime's kernel
    {"TopK", "sorted"},                              // permits any order
});

bool is_inert(const Node& node, std::string_view attribute) {
  // ONNX's checker exempts this prefix, which tools use for annotations.
  return attribute.starts_with("__") ||
         std::ranges::any_of(kInertAttributes, [&](const InertAttribute& inert) {
           return inert.name == attribute && (inert.op.empty() || inert.op == node.op);
         });
}

void require_all_parameters_read(const Node& node) {
  std::vector<std::string> unread;
  const auto add_unread = [&](const auto& attributes) {
    for (const std::string& name : std::views::keys(attributes)) {
      if (node.read_set->attributes.contains(name) || is_inert(node, name)) continue;
      unread.push_back(fmt::format("attribute '{}'", name));
    }
  };
  add_unread(node.attributes);
  add_unread(node.graphs);
  add_unread(node.types);
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.has_input(index) && !node.read_set->inputs.contains(index)) {
      unread.push_back(fmt::format("input {}", index));
    }
  }
  if (unread.empty()) return;
  throw UnreadParameterError(fmt::format("{}: in opset {}, the operator does not support {}",
                                         node.get_label(), node.version, fmt::join(unread, ", ")));
}

}  // namespace

const OperatorList& get_operators() {
  static const OperatorList kOperators = collect_operators();
  return kOperators;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  const std::tuple key(domain, name);
  const auto found = std::ranges::lower_bound(get_operators(), key, {}, get_sort_key);
  return found != get_operators().end() && get_sort_key(*found) == key ? &*found : nullptr;
}

bool is_supported(const Node& node) {
  const Operator* entry = find_operator(node.domain, node.op);
  return entry != nullptr ? entry->since <= node.version : has_plugin_operator(node);
}

std::string describe_unsupported(const Node& node) {
  const std::string name = node.domain.empty() ? node.op : node.domain + "." + node.op;
  const Operator* entry = find_operator(node.domain, node.op);
  if (entry == nullptr) return name + describe_plugin_search(node);
  return fmt::format("{} in opset {} (supported from opset {})", name, node.version, entry->since);
}

Values apply(const Node& node) {
  const OriginScope origin(node.get_label());
  try {
    // A plugin receives all attributes and inputs, and validates them itself.
    if (find_operator(node.domain, node.op) == nullptr) return call_plugin_operator(node);
    Values results = apply_delegate(node);
    require_all_parameters_read(node);
    return results;
  } catch (const RankConflict&) {
    throw;
  } catch (const UnreadParameterError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", node.get_label(), error.what());
  }
}

Values apply_delegate(const Node& delegate) {
  const Operator* entry = find_operator(delegate.domain, delegate.op);
  if (entry == nullptr) fail_internal("the operator table has no '{}'", delegate.op);
  return std::visit([&](auto function) { return Values{function(delegate)}; }, entry->function);
}

Value apply_as(const Node& node, std::string_view op, Values inputs, Attributes attributes) {
  return apply_delegate({.op = std::string(op),
                         .name = node.name,
                         .version = kMaxOpset,
                         .inputs = std::move(inputs),
                         .outputs = {true},
                         .attributes = std::move(attributes),
                         .options = node.options})[0];
}

}  // namespace lithe::ops
