#include "core/compiler/onnx/order.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"

namespace lithe::importer {
namespace {

// The node's inputs, and the outer-scope names that its subgraphs use.
std::vector<std::string_view> collect_used_names(const onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const onnx::GraphProto& graph = attribute.g();
    std::unordered_set<std::string_view> local_names;
    for (const auto& input : graph.input()) local_names.insert(input.name());
    for (const auto& tensor : graph.initializer()) local_names.insert(tensor.name());
    for (const auto& inner : graph.node())
      local_names.insert(inner.output().begin(), inner.output().end());
    const auto add_use = [&](std::string_view name) {
      if (!local_names.contains(name)) names.push_back(name);
    };
    for (const auto& output : graph.output()) add_use(output.name());
    for (const auto& inner : graph.node()) {
      for (const std::string_view name : collect_used_names(inner)) add_use(name);
    }
  }
  return names;
}

}  // namespace

std::vector<const onnx::NodeProto*> sort_topologically(const Nodes& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int k = 0; k < nodes.size(); ++k) {
    for (const std::string& name : nodes[k].output()) {
      if (!name.empty() && !producers.emplace(name, k).second) {
        fail("two nodes of the model define the value '{}'", name);
      }
    }
  }
  enum class State : std::uint8_t { kNew, kVisiting, kDone };
  std::vector<State> states(nodes.size());
  std::vector<const onnx::NodeProto*> order;
  // Depth-first search with an explicit stack, because a long path could overflow the call stack.
  std::vector<int> stack;
  for (int k = nodes.size(); k-- > 0;) stack.push_back(k);
  while (!stack.empty()) {
    const int k = stack.back();
    if (states[k] != State::kNew) {
      if (states[k] == State::kVisiting) order.push_back(&nodes[k]);
      states[k] = State::kDone;
      stack.pop_back();
      continue;
    }
    states[k] = State::kVisiting;
    for (const std::string_view name : collect_used_names(nodes[k])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kVisiting)
        fail("the value '{}' depends on itself", name);
      if (states[producer->second] == State::kNew) stack.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace lithe::importer
