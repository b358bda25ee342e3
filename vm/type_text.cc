#include "vm/type_text.h"

#include <fmt/format.h>

#include <vector>

namespace lithe {

std::string to_text(const ValueType& type, std::span<const DataType> data_types) {
  std::vector<std::string> parts;
  parts.reserve(type.children.size() + type.shape.size());
  for (const ValueType& child : type.children) parts.push_back(to_text(child, data_types));
  for (const auto& [extent, name] : type.shape) {
    parts.push_back(extent ? std::to_string(*extent) : name.empty() ? "?" : name);
  }
  const std::string list = type.any_rank ? "..." : fmt::format("{}", fmt::join(parts, ", "));
  switch (type.kind) {
    case ValueType::Kind::kTensor:
      return fmt::format("{}[{}]", get_name(type.dtype), list);
    case ValueType::Kind::kTuple:
      return fmt::format("({})", list);
    case ValueType::Kind::kSequence:
      return fmt::format("sequence<{}>", list);
    case ValueType::Kind::kOptional:
      return fmt::format("optional<{}>", list);
    case ValueType::Kind::kData:
      return data_types[type.data_type].name;
    case ValueType::Kind::kClosure:
      break;
  }
  return "closure";
}

std::string to_text(const LitheTensor& tensor) {
  return fmt::format("{}[{}]", get_name(static_cast<DType>(tensor.dtype)),
                     fmt::join(tensor.shape, tensor.shape + tensor.rank, ", "));
}

}  // namespace lithe
