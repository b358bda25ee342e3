#include "core/plugin_host/operator.h"

#include <deque>
#include <string>
#include <variant>
#include <vector>

#include "core/plugin_host/tensor_view.h"

namespace lithe {
namespace {

template <class T>
HostTensor make_tensor(std::span<const T> elements, std::vector<std::int64_t> shape) {
  if constexpr (std::is_same_v<T, std::string>) {
    return {DType::kString, std::move(shape), {}, {elements.begin(), elements.end()}};
  } else {
    const DType dtype = std::is_same_v<T, float> ? DType::kF32 : DType::kI64;
    return {dtype, std::move(shape), copy_bytes(std::as_bytes(elements))};
  }
}

struct ToTensor {
  HostTensor operator()(const HostTensor& tensor) const { return tensor; }
  template <class T>
  HostTensor operator()(const std::vector<T>& list) const {
    return make_tensor<T>(list, {std::ssize(list)});
  }
  template <class T>
  HostTensor operator()(const T& scalar) const {
    return make_tensor<T>({&scalar, 1}, {});
  }
};

// An attribute in the ABI's representation. It is self-referential, so it must not be moved.
struct AttributeView {
  std::string name;
  TensorView tensor;
  LitheAttribute attribute{sizeof attribute, name.c_str(), &tensor.get()};

  AttributeView(std::string key, const Attribute& value)
      : name(std::move(key)), tensor(std::visit(ToTensor(), value)) {}
};

}  // namespace

struct PreparedOperator::Node {
  std::string name;
  std::deque<AttributeView> views;
  std::vector<const LitheAttribute*> attributes;
  LitheNode node;
};

PreparedOperator::PreparedOperator(FoundOperator found, const OperatorSite& site,
                                   std::size_t output_count)
    : found_(std::move(found)), node_(std::make_shared<Node>()) {
  Node& node = *node_;
  node.name = site.node;
  for (const auto& [name, value] : site.attributes) {
    node.attributes.push_back(&node.views.emplace_back(name, value).attribute);
  }
  node.node = {sizeof node.node,       node.name.c_str(),      site.version,
               node.attributes.size(), node.attributes.data(), output_count};

  const LitheOperator& definition = *found_.definition;
  if (definition.prepare == nullptr) {
    state_ = {node_, &node.node};
    return;
  }
  void* state = nullptr;
  if (const char* message = definition.prepare(&node.node, &state)) throw Error(message);
  state_ = {state, definition.release != nullptr ? definition.release : [](void*) {}};
}

DType check_output_type(std::int32_t dtype, std::uint32_t rank) {
  const std::optional<DType> found_dtype = find_dtype_by_code(dtype);
  if (!found_dtype) fail("the shape function declared an output with unknown dtype {}", dtype);
  if (rank > kMaxRank)
    fail("the shape function declared an output of rank {}, expected at most {}", rank, kMaxRank);
  return *found_dtype;
}

void check_integer_input(std::span<const LitheShape* const> inputs, std::uint64_t input) {
  if (input >= inputs.size() || inputs[input] == nullptr) fail("input {} is missing", input);
  const auto dtype = static_cast<DType>(inputs[input]->dtype);
  if (!is_integer(dtype)) fail("input {} is {}, expected an integer dtype", input, get_name(dtype));
}

std::string_view get_relation_pattern(LitheRelation relation) {
  if (relation == LITHE_EQUAL) return " is {}, expected {}";
  return relation == LITHE_AT_MOST ? " is {}, expected at most {}" : " is {}, expected at least {}";
}

}  // namespace lithe
