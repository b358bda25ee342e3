#include "core/compiler/text/primitives.h"

#include <algorithm>

#include "core/compiler/ir/verify.h"
#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/expressions.h"
#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

// A name without a type is a counter: a loop's iteration, or a length.
std::vector<Type> parse_declared_types(const Syntax& bindings, Environment& names) {
  std::vector<Type> types;
  types.reserve(bindings.children.size());
  for (const Syntax& binding : bindings.children) {
    types.push_back(binding[0] ? parse_type(binding[0], names) : make_tensor_type(DType::kI64, {}));
  }
  return types;
}

void bind_all(const Syntax& bindings, const Values& values, Environment& names) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Syntax& binding = bindings[i];
    bind_extents(binding[0], values[i], names);
    names.bind(binding.text, binding[0] ? Item(values[i]) : Item(get_counter(values[i])));
  }
}

class PrimitiveParser {
 public:
  PrimitiveParser(const Syntax& syntax, Environment& names)
      : name_(syntax.text),
        arguments_(syntax[0].children),
        regions_(syntax.rest()),
        names_(names) {}

  Operation parse(std::span<const Type> results) {
    if (name_ == "map") return parse_map();
    if (name_ == "prefix") return parse_prefix();
    if (name_ == "scatter") return parse_scatter();
    if (name_ == "integers") return Integers{parse_integers(0)};
    if (name_ == "view") return Reshape{find_value(argument(0))};
    if (name_ == "check") {
      return Check{parse_sym(argument(0), names_), parse_string(argument(1)), parse_integers(2)};
    }
    if (name_ == "extern") return parse_extern(results);
    if (name_ == "kernel") return parse_kernel_call();
    const auto* found = std::ranges::find(kControlNames, name_);
    if (found == kControlNames.end()) fail("unknown primitive %{}", name_);
    return parse_control(static_cast<Control::Kind>(found - kControlNames.begin()));
  }

 private:
  const Syntax& argument(std::size_t index) const {
    if (index >= arguments_.size())
      fail("%{} has {} arguments, expected at least {}", name_, arguments_.size(), index + 1);
    return arguments_[index];
  }

  Value find_value(const Syntax& name) {
    const Item item = names_.item(name);
    if (!std::holds_alternative<Value>(item)) fail_at(name, "'{}' is not a value", name.text);
    return std::get<Value>(item);
  }

  std::vector<Sym> parse_integers(std::size_t first) {
    std::vector<Sym> values;
    for (const Syntax& item : arguments_.subspan(first)) values.push_back(parse_sym(item, names_));
    return values;
  }

  Region parse_map_region(std::size_t index) {
    if (index >= regions_.size()) {
      fail("%{} has {} regions, expected {}", name_, regions_.size(), index + 1);
    }
    return parse_region(regions_[index], 1, names_);
  }

  static Map to_map(const Region& region) { return {region.indices, region.values[0]}; }

  Map parse_map() {
    const Region region = parse_map_region(0);
    Map map = to_map(region);
    if (arguments_.empty()) return map;
    const auto* layout = std::ranges::find(kLayoutNames, argument(0).text);
    if (layout == kLayoutNames.end()) fail_at(argument(0), "expected free or keep_layout");
    map.layout = static_cast<Layout>(layout - kLayoutNames.begin());
    map.unrolled_count = std::min<std::size_t>(parse_integer(argument(1)), map.indices.size());
    map.store_indices = region.trailing_integers;
    return map;
  }

  Prefix parse_prefix() {
    return {to_map(parse_map_region(0)), static_cast<std::size_t>(parse_integer(argument(1))),
            parse_combiner(argument(0))};
  }

  Scatter parse_scatter() {
    const Region base = parse_map_region(0);
    const Region updates = parse_map_region(1);
    Scatter scatter{to_map(base), to_map(updates), updates.trailing_integers};
    if (!arguments_.empty()) scatter.combiner = parse_combiner(argument(0));
    return scatter;
  }

  bool is_value(const Syntax& item) {
    return item.kind == Kind::kName && std::holds_alternative<Value>(names_.item(item));
  }

  KernelCall parse_kernel_call() {
    const auto found = names_.program.kernels.find(argument(0).text);
    if (found == names_.program.kernels.end())
      fail_at(argument(0), "expected the name of a kernel");
    KernelCall call{.kernel = found->second};
    for (const Syntax& item : arguments_.subspan(1)) {
      if (item.kind == Kind::kString) {
        call.error_messages.push_back(item.text);
      } else if (item.kind == Kind::kName && item.text == "in_place" &&
                 &item == &arguments_.back()) {
        call.is_in_place = true;
      } else if (is_value(item)) {
        call.inputs.push_back(find_value(item));
      } else {
        call.integers.push_back(parse_sym(item, names_));
      }
    }
    return call;
  }

  Extern parse_extern(std::span<const Type> results) {
    Extern call{.site = {parse_string(argument(0)), parse_string(argument(1)),
                         parse_integer(argument(2)), parse_string(argument(3))}};
    for (const Type& type : results) call.site.outputs.push_back(to_value_type(type));
    for (const Syntax& item : arguments_.subspan(4)) {
      if (item.kind == Kind::kBinding) {
        call.site.attributes[item.text] = parse_attribute(item[1]);
      } else {
        call.inputs.push_back(item.is_symbol("_") ? Value() : find_value(item));
      }
    }
    return call;
  }

  Control parse_control(Control::Kind kind) {
    Control result{.kind = kind};
    for (const Syntax& item : arguments_) {
      if (item.kind == Kind::kBinding) {
        result.index =
            kind == Control::Kind::kClosure ? find_function_index(item[1]) : parse_integer(item[1]);
      } else if (is_value(item)) {
        result.operands.push_back(find_value(item));
      } else {
        result.integers.push_back(parse_sym(item, names_));
      }
    }
    for (const Syntax& region : regions_) {
      Environment inner = names_.nested();
      result.blocks.push_back(
          make_block(parse_declared_types(region[0], inner), [&](const Values& parameters) {
            bind_all(region[0], parameters, inner);
            return lower(region[1], ExpectedTypes(region[1].children.back().items().size()), inner);
          }));
    }
    return result;
  }

  std::int64_t find_function_index(const Syntax& name) const {
    const auto found = names_.program.functions.find(name.text);
    if (found == names_.program.functions.end()) fail_at(name, "expected the name of a function");
    return found->second.index;
  }

  const std::string& name_;
  std::span<const Syntax> arguments_;
  std::span<const Syntax> regions_;
  Environment& names_;
};

}  // namespace

Operation parse_operation(const Syntax& primitive, std::span<const Type> result_types,
                          Environment& names) {
  return PrimitiveParser(primitive, names).parse(result_types);
}

void lower_primitive(const Syntax& let, Environment& names) {
  with_location(let[1], [&] {
    const std::vector<Type> types = parse_declared_types(let[0], names);
    Statement& statement = append(parse_operation(let[1], types, names), types);
    verify(statement);
    for (const Syntax& origin : let[2].children) statement.origins.push_back(origin.text);
    if (const auto* integers = std::get_if<Integers>(&statement.operation)) {
      statement.results[0]->known_elements.assign(integers->elements.begin(),
                                                  integers->elements.end());
    }
    bind_all(let[0], statement.results, names);
  });
}

}  // namespace lithe::text
