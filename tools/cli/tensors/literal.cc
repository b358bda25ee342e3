#include "tools/cli/tensors/literal.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <random>

#include "core/base/error.h"
#include "tools/cli/tensors/elements.h"
#include "tools/driver/driver.h"

namespace lithe {
namespace {

using Json = nlohmann::json;

template <class Generator>
HostTensor make_tensor(DType dtype, std::vector<std::int64_t> shape, Generator generate_element) {
  const Allocation data = allocate(compute_size_bytes(dtype, shape));
  const std::int64_t width = get_byte_width(dtype);
  for (std::size_t offset = 0; offset < data.view.size(); offset += width) {
    write_element(dtype, generate_element(), &data.view[offset]);
  }
  return {dtype, std::move(shape), data.share()};
}

HostTensor make_random_tensor(DType dtype, const std::vector<std::int64_t>& shape,
                              std::uint32_t seed) {
  std::mt19937 random(seed);
  return make_tensor(dtype, shape, [&] {
    return is_float(dtype) ? static_cast<double>(random() >> 8) * 0x1p-23 - 1 : random() % 2;
  });
}

HostTensor generate_tensor(std::string_view kind, std::string_view shape_text, DType dtype) {
  std::vector<std::int64_t> shape;
  for (const std::optional<std::int64_t>& extent : parse_shape(shape_text)) {
    if (!extent)
      fail("the shape of '{}:{}' has a dynamic extent, expected static extents", kind, shape_text);
    shape.push_back(*extent);
  }
  if (kind != "random") return make_tensor(dtype, shape, [&] { return kind == "ones" ? 1 : 0; });
  return make_random_tensor(dtype, shape, std::mt19937::default_seed);
}

void collect_leaves(const Json& value, std::span<const std::int64_t> shape,
                    std::vector<const Json*>& leaves) {
  if (value.is_array() == shape.empty() ||
      (value.is_array() && std::cmp_not_equal(value.size(), shape[0]))) {
    fail("the nested lists differ in length");
  }
  if (shape.empty()) return leaves.push_back(&value);
  for (const Json& item : value) collect_leaves(item, shape.subspan(1), leaves);
}

Number to_number(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) fail("an element is a JSON {}, expected a number", value.type_name());
  const auto& text = value.get_ref<const std::string&>();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("'{}' is not a file, a number, or a list such as [1, 2]", text);
  }
  return number;
}

}  // namespace

HostTensor parse_literal(std::string_view text, DType dtype) {
  const std::string_view kind = text.substr(0, text.find(':'));
  if (dtype != DType::kString && kind != text &&
      (kind == "zeros" || kind == "ones" || kind == "random")) {
    return generate_tensor(kind, text.substr(kind.size() + 1), dtype);
  }
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (value.is_discarded() ||
      (dtype == DType::kString && !value.is_array() && !value.is_string())) {
    value = text;
  }

  std::vector<std::int64_t> shape;
  for (const Json* row = &value; row != nullptr && row->is_array();) {
    if (shape.size() == kMaxRank) fail("the literal has more than {} dimensions", kMaxRank);
    shape.push_back(static_cast<std::int64_t>(row->size()));
    row = row->empty() ? nullptr : &row->front();
  }
  std::vector<const Json*> leaves;
  collect_leaves(value, shape, leaves);
  if (dtype != DType::kString) {
    return make_tensor(dtype, shape,
                       [leaf = leaves.begin()]() mutable { return to_number(**leaf++); });
  }
  HostTensor tensor{dtype, shape};
  for (const Json* leaf : leaves) {
    if (!leaf->is_string()) fail("an element is a JSON {}, expected a string", leaf->type_name());
    tensor.strings.push_back(leaf->get<std::string>());
  }
  return tensor;
}

}  // namespace lithe
