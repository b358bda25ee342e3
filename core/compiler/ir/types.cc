#include "core/compiler/ir/types.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

std::optional<Type> find_common_tensor_type(const Type& a, const Type& b) {
  if (a.dtype != b.dtype) return std::nullopt;
  if (a.any_rank || b.any_rank || a.extents.size() != b.extents.size()) {
    return Type{.dtype = a.dtype, .any_rank = true};
  }
  Type common = a;
  for (std::size_t axis = 0; axis < a.extents.size(); ++axis) {
    if (a.extents[axis] != b.extents[axis]) common.extents[axis].reset();
  }
  return common;
}

}  // namespace

std::vector<Type> get_types(std::span<const Value> values) {
  std::vector<Type> types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

Type make_tuple_type(std::vector<Type> fields) {
  return {.kind = TypeKind::kTuple, .children = std::move(fields)};
}

Type make_closure_type(std::vector<Type> parameters, std::vector<Type> results) {
  parameters.push_back(make_tuple_type(std::move(results)));
  return {.kind = TypeKind::kClosure, .children = std::move(parameters)};
}

std::optional<Type> find_common_type(const Type& a, const Type& b) {
  if (a.kind != b.kind || a.data_type != b.data_type) return std::nullopt;
  if (a.kind == TypeKind::kTensor) {
    const std::optional<Type> common = find_common_tensor_type(a, b);
    return common && common->any_rank ? std::nullopt : common;
  }
  if (a.kind == TypeKind::kClosure) {
    if (is_subtype(a, b)) return b;
    return is_subtype(b, a) ? std::optional(a) : std::nullopt;
  }
  const bool is_container = a.kind == TypeKind::kSequence || a.kind == TypeKind::kOptional;
  if (is_container && a.children.empty()) return b;
  if (is_container && b.children.empty()) return a;
  if (a.children.size() != b.children.size()) return std::nullopt;
  Type common = a;
  for (std::size_t i = 0; i < a.children.size(); ++i) {
    const Type& x = a.children[i];
    const Type& y = b.children[i];
    const bool ranks_may_differ = is_container && x.kind == TypeKind::kTensor && y.kind == x.kind;
    std::optional<Type> child =
        ranks_may_differ ? find_common_tensor_type(x, y) : find_common_type(x, y);
    if (!child) return std::nullopt;
    common.children[i] = std::move(*child);
  }
  return common;
}

bool is_subtype(const Type& from, const Type& to) {
  if (from.kind != TypeKind::kClosure || to.kind != from.kind)
    return find_common_type(to, from) == to;
  // Parameters are contravariant, and results are covariant.
  return from.children.size() == to.children.size() &&
         is_subtype(from.children.back(), to.children.back()) &&
         std::equal(to.children.begin(), to.children.end() - 1, from.children.begin(), is_subtype);
}

bool is_newer(Sym value, std::uint32_t id) {
  return std::ranges::any_of(collect_atoms(value), [&](const Atom* atom) {
    return atom->source != nullptr && atom->source->id >= id;
  });
}

Type erase_newer_extents(Type type, std::uint32_t id) {
  for (std::optional<Sym>& extent : type.extents) {
    if (extent && is_newer(*extent, id)) extent.reset();
  }
  for (Type& child : type.children) child = erase_newer_extents(std::move(child), id);
  return type;
}

ValueType to_value_type(const Type& type) {
  ValueType result{.kind = type.kind,
                   .dtype = type.dtype,
                   .data_type = type.data_type,
                   .any_rank = type.any_rank};
  for (const std::optional<Sym>& extent : type.extents) {
    result.shape.push_back({extent ? extent->constant() : std::nullopt});
  }
  for (const Type& child : type.children) result.children.push_back(to_value_type(child));
  const bool is_container = type.kind == TypeKind::kSequence || type.kind == TypeKind::kOptional;
  if (is_container && type.children.empty()) {
    result.children.push_back({.dtype = type.dtype, .any_rank = true});
  }
  return result;
}

Type from_value_type(const ValueType& type) {
  Type result{.kind = type.kind,
              .dtype = type.dtype,
              .data_type = type.data_type,
              .any_rank = type.any_rank};
  for (const Dimension& dimension : type.shape) result.extents.emplace_back(dimension.extent);
  for (const ValueType& child : type.children) result.children.push_back(from_value_type(child));
  return result;
}

std::string to_string(const Type& type, std::span<const DataType> data_types,
                      const std::function<std::string(Sym)>& print_extent) {
  std::vector<std::string> parts;
  parts.reserve(type.children.size());
  for (const Type& child : type.children) {
    parts.push_back(to_string(child, data_types, print_extent));
  }
  switch (type.kind) {
    case TypeKind::kTuple:
      return fmt::format("({}{})", fmt::join(parts, ", "), parts.size() == 1 ? "," : "");
    case TypeKind::kSequence:
    case TypeKind::kOptional:
      return fmt::format("{}[{}]", type.kind == TypeKind::kSequence ? "sequence" : "optional",
                         parts.empty() ? fmt::format("no({})", get_name(type.dtype)) : parts[0]);
    case TypeKind::kData:
      return type.data_type < data_types.size() ? data_types[type.data_type].name : "a data type";
    case TypeKind::kClosure:
      return fmt::format("fn({}) -> {}", fmt::join(parts.begin(), parts.end() - 1, ", "),
                         parts.back());
    default:
      break;
  }
  for (const std::optional<Sym>& extent : type.extents) {
    parts.push_back(!extent ? "?" : print_extent ? print_extent(*extent) : to_string(*extent));
  }
  if (type.any_rank) parts = {"*"};
  return fmt::format("{}[{}]", get_name(type.dtype), fmt::join(parts, ", "));
}

}  // namespace lithe::ir
