#include "core/compiler/text/kernels.h"

#include "core/compiler/ir/kernel.h"
#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/literals.h"
#include "core/compiler/text/primitives.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

void declare_parameter(const Syntax& parameter, Kernel& kernel, Environment& names) {
  const Syntax& type = parameter.kind == Kind::kBinding ? parameter[0] : parameter;
  if (const std::optional<DType> dtype = match_dtype(type)) {
    names.bind(parameter.text, kernel.buffers.emplace_back(make_buffer(*dtype)));
  } else if (type.is_call_of("range") && type.rest().size() == 2) {
    const Range range{parse_integer(type[1]), parse_integer(type[2])};
    const Sym argument = make_argument(std::ssize(kernel.integers), range);
    names.bind(parameter.text, kernel.integers.emplace_back(argument));
  } else {
    fail_at(parameter, "expected 'name: dtype' or 'name: range(low, high)'");
  }
}

bool is_primitive(const Syntax& syntax, std::string_view name, std::size_t argument_count,
                  std::size_t region_count) {
  return syntax.kind == Kind::kPrimitive && syntax.text == name &&
         syntax[0].children.size() == argument_count && syntax.rest().size() == region_count;
}

// %store(buffer, unrolled_count) |indices| { (value, address, condition) }
Stage parse_stage(const Syntax& store, Environment& names) {
  const Region region = parse_region(store[1], 1, names);
  const auto unrolled_count = static_cast<std::size_t>(parse_integer(store[0][1]));
  if (region.trailing_integers.size() != 2 || unrolled_count > region.indices.size()) {
    fail("expected %store(buffer, unrolled_count) |indices| {{ (value, address, condition) }}");
  }
  return {region.indices,
          unrolled_count,
          {find_tensor(store[0][0], names), region.trailing_integers[0], region.values[0],
           region.trailing_integers[1]}};
}

// The value of a `let` in a kernel.
Item parse_definition(const Syntax& syntax, StageList& list, Environment& names) {
  if (is_primitive(syntax, "tile_index", 1, 0)) {
    list.tile_counts.push_back(parse_sym(syntax[0][0], names));
    return list.tile_indices.emplace_back(make_tile_index(list.tile_indices.size()));
  }
  if (is_primitive(syntax, "scratch", 2, 0) && match_dtype(syntax[0][0])) {
    return make_buffer(*match_dtype(syntax[0][0]), parse_sym(syntax[0][1], names));
  }
  return parse_sym(syntax, names);
}

}  // namespace

Kernel parse_kernel(const Syntax& declaration, Program& program) {
  Environment names(program);
  Kernel kernel;
  for (const Syntax& parameter : declaration[0].children)
    declare_parameter(parameter, kernel, names);
  StageList list;
  const std::span lines(declaration[2].children);
  for (const Syntax& line : lines.first(lines.size() - 1)) {
    const Syntax& value = line[1];
    with_location(value, [&] {
      if (!line[0].children.empty()) {
        names.bind(line[0][0].text, parse_definition(value, list, names));
      } else if (is_primitive(value, "store", 2, 1)) {
        list.stages.push_back(parse_stage(value, names));
      } else if (is_primitive(value, "prefix", 2, 1)) {
        kernel.body = std::get<Prefix>(parse_operation(value, {}, names));
      } else if (value.kind == Kind::kPrimitive && value.text == "scatter") {
        kernel.body = std::get<Scatter>(parse_operation(value, {}, names));
      } else {
        fail("expected a let, %store, %prefix or %scatter");
      }
    });
  }
  if (!list.stages.empty()) kernel.body = std::move(list);
  return kernel;
}

}  // namespace lithe::text
