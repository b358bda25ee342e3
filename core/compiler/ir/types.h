// Comparing, merging and naming the types of values.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::ir {

using TypeKind = ValueType::Kind;

std::vector<Type> get_types(std::span<const Value> values);
Type make_tuple_type(std::vector<Type> fields);
Type make_closure_type(std::vector<Type> parameters, std::vector<Type> results);

// The narrowest type that contains the values of both, if there is one.
std::optional<Type> find_common_type(const Type& a, const Type& b);
// Whether every value of `from` is one of `to`, without a check.
bool is_subtype(const Type& from, const Type& to);

// Whether `value` refers to a value whose id is at least `id`.
bool is_newer(Sym value, std::uint32_t id);
// The type without such extents. For the id 0, only its static extents remain.
Type erase_newer_extents(Type type, std::uint32_t id);

// These keep static extents only.
ValueType to_value_type(const Type& type);
Type from_value_type(const ValueType& type);

// In the syntax of text programs. Without `print_extent`, extents are human-readable.
std::string to_string(const Type& type, std::span<const DataType> data_types = {},
                      const std::function<std::string(Sym)>& print_extent = {});

}  // namespace lithe::ir
