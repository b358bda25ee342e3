#include "core/compiler/text/contractions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

constexpr std::int64_t kMaxKGroup = 64;

// The names of each enumeration, in its order.
constexpr auto get_names(Contraction::RhsLayout) {
  return std::to_array<std::string_view>({"strided", "panels"});
}

constexpr auto get_names(Contraction::Saturation) {
  return std::to_array<std::string_view>({"frequent", "rare", "none"});
}

constexpr auto get_names(Contraction::Precision) {
  return std::to_array<std::string_view>({"highest", "small_tiles", "high"});
}

// Calls `visit` with each field's name, and a pointer to the member.
void for_each_field(const auto& visit) {
  visit("lhs", &Contraction::lhs_type);
  visit("rhs", &Contraction::rhs_type);
  visit("k_group", &Contraction::k_group);
  visit("layout", &Contraction::rhs_layout);
  visit("saturation", &Contraction::saturation);
  visit("precision", &Contraction::precision);
}

std::string print_field(std::optional<DType> dtype) { return std::string(get_name(*dtype)); }
std::string print_field(int value) { return fmt::to_string(value); }
std::string print_field(auto value) {
  return std::string(get_names(value)[std::to_underlying(value)]);
}

void parse_field(const Syntax& syntax, std::optional<DType>& dtype) {
  dtype = match_dtype(syntax);
  if (!dtype) fail_at(syntax, "expected a dtype");
}

void parse_field(const Syntax& syntax, int& value) {
  const std::int64_t number = parse_integer(syntax);
  if (number < 1 || number > kMaxKGroup) fail_at(syntax, "expected 1 to {}", kMaxKGroup);
  value = static_cast<int>(number);
}

template <class Enum>
void parse_field(const Syntax& syntax, Enum& value) {
  const auto names = get_names(value);
  const auto* found = std::ranges::find(names, syntax.text);
  if (found == names.end()) fail_at(syntax, "expected one of {}", fmt::join(names, ", "));
  value = static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string print_contraction(const Contraction& contraction) {
  std::vector<std::string> fields;
  for_each_field([&](std::string_view name, auto member) {
    if (contraction.*member == Contraction().*member) return;
    fields.push_back(fmt::format("{} = {}", name, print_field(contraction.*member)));
  });
  return fields.empty() ? "" : fmt::format("({})", fmt::join(fields, ", "));
}

Contraction parse_contraction(std::span<const Syntax> arguments) {
  Contraction contraction;
  for (const Syntax& argument : arguments) {
    std::vector<std::string_view> names;
    for_each_field([&](std::string_view name, auto member) {
      if (argument.kind == Syntax::Kind::kBinding && argument.text == name) {
        parse_field(argument[1], contraction.*member);
      }
      names.push_back(name);
    });
    if (argument.kind != Syntax::Kind::kBinding || !std::ranges::contains(names, argument.text)) {
      fail_at(argument, "expected 'name = value' with one of the names {}", fmt::join(names, ", "));
    }
  }
  return contraction;
}

}  // namespace lithe::text
