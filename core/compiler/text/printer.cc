// Prints a module's declarations and statements.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/compiler/text/expression_printer.h"
#include "core/compiler/text/literals.h"
#include "core/compiler/text/primitives.h"
#include "core/compiler/text/text.h"

namespace lithe::text {
namespace {

using Strings = std::vector<std::string>;

std::string parenthesize(const Strings& items) {
  return fmt::format("({})", fmt::join(items, ", "));
}

class Printer {
 public:
  explicit Printer(const Module& module) : module_(module), data_types_(module.data_types) {
    for (DataType& type : data_types_) type.name = quote_name(type.name);
    for (const ir::Function& function : module.functions) {
      if (!function.is_entry) continue;
      for (const Value parameter : function.body.parameters) {
        names_.reserve(parameter->name);
        value_names_[parameter] = quote_name(parameter->name);
      }
    }
  }

  std::string print() {
    Strings parts;
    if (!module_.last_pass.empty()) {
      parts.push_back(fmt::format("after {};\n", quote_string(module_.last_pass)));
    }
    for (const auto& [key, value] : module_.metadata) {
      parts.push_back(fmt::format("metadata {} = {};\n", quote_string(key), quote_string(value)));
    }
    for (const DataType& type : data_types_) parts.push_back(print(type));
    expressions_.open_block();
    if (!module_.initializer.results.empty()) parts.push_back(print_initializer());
    for (const ir::Function& function : module_.functions) parts.push_back(print(function));
    for (const auto [index, kernel] : std::views::enumerate(module_.kernels)) {
      parts.push_back(print(kernel, index));
    }
    // Last, since they may be very long.
    if (!constants_.empty()) parts.push_back(std::move(constants_));
    return fmt::to_string(fmt::join(parts, "\n"));
  }

 private:
  std::string assign_name(Value value) {
    if (!value) return "_";
    std::string& name = value_names_[value];
    if (!name.empty()) return name;
    const Constant* constant = value.defined_by<Constant>();
    name = names_.make_numbered(constant == nullptr ? "v" : "c");
    if (constant != nullptr) {
      constants_ += fmt::format("const {} = {};\n", name, print_tensor(constant->tensor));
    }
    return name;
  }

  Strings assign_names(std::span<const Value> values) {
    Strings strings;
    for (const Value value : values) strings.push_back(assign_name(value));
    return strings;
  }

  std::string print(const Type& type) {
    return to_string(type, data_types_, [&](Sym extent) { return expressions_.print(extent); });
  }

  // `name: type`, where the value's own dimensions get their names.
  std::string declare(Value value) {
    for (std::size_t axis = 0; axis < value.rank(); ++axis) {
      const Atom* atom = value.shape()[axis].atom();
      if (atom == nullptr || atom->kind != AtomKind::kDimension || atom->source != value.node()) {
        continue;
      }
      const Strings& hints = value->dimension_names;
      // Only an entry's parameters have a name already, and human-readable hints.
      const bool has_hint =
          value_names_.contains(value) && axis < hints.size() && is_plain_name(hints[axis]);
      expressions_.define(
          atom, has_hint ? names_.make_from_hint(hints[axis]) : names_.make_numbered("d"));
    }
    const std::string type = print(value.type());
    return fmt::format("{}: {}", assign_name(value), type);
  }

  Strings declare(std::span<const Value> values, bool starts_with_counter = false) {
    Strings strings;
    for (const Value value : values) {
      if (starts_with_counter && strings.empty()) {
        expressions_.define(get_counter(value).atom(),
                            strings.emplace_back(names_.make_numbered("n")));
      } else {
        strings.push_back(declare(value));
      }
    }
    return strings;
  }

  std::string print(const DataType& type) {
    Strings constructors;
    for (const Constructor& constructor : type.constructors) {
      Strings fields;
      for (const ValueType& field : constructor.fields) {
        fields.push_back(print(from_value_type(field)));
      }
      constructors.push_back(quote_name(constructor.name) +
                             (fields.empty() ? "" : parenthesize(fields)));
    }
    return fmt::format("type {} {{ {} }}\n", type.name, fmt::join(constructors, ", "));
  }

  std::string print_initializer() {
    expressions_.open_block();
    const std::string body = finish_block(module_.initializer);
    return fmt::format("const {} = {};\n", parenthesize(assign_names(module_.initializer.results)),
                       body);
  }

  std::string print(const ir::Function& function) {
    expressions_.open_block();
    const Block& body = function.body;
    const std::string parameters = parenthesize(declare(body.parameters));
    Strings results;
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      const Type& type =
          function.result_types.empty() ? body.results[i].type() : function.result_types[i];
      const std::string label = function.is_entry ? quote_name(function.result_names[i]) : "_";
      results.push_back(label + ": " + print(erase_newer_extents(type, 0)));
    }
    return fmt::format("{} {}{} -> {} {}\n", function.is_entry ? "entry" : "fn",
                       quote_name(function.name), parameters, parenthesize(results),
                       finish_block(body));
  }

  std::string print(const Kernel& kernel, std::ptrdiff_t kernel_index) {
    expressions_.open_block();
    Strings parameters;
    for (const auto [i, buffer] : std::views::enumerate(kernel.buffers)) {
      value_names_[buffer] = fmt::format("b{}", i);
      parameters.push_back(fmt::format("b{}: {}", i, get_name(buffer.dtype())));
    }
    for (const auto [i, argument] : std::views::enumerate(kernel.integers)) {
      expressions_.define(argument.atom(), fmt::format("a{}", i));
      parameters.push_back(
          fmt::format("a{}: range({}, {})", i, argument.range().low, argument.range().high));
    }
    if (const auto* list = std::get_if<StageList>(&kernel.body)) print(*list, kernel);
    if (const auto* prefix = std::get_if<Prefix>(&kernel.body))
      expressions_.add_line(format(*prefix) + ";");
    if (const auto* scatter = std::get_if<Scatter>(&kernel.body))
      expressions_.add_line(format(*scatter) + ";");
    return fmt::format("kernel kernel{}{} {}\n", kernel_index, parenthesize(parameters),
                       expressions_.close_block({}));
  }

  void print(const StageList& list, const Kernel& kernel) {
    for (const auto [axis, count] : std::views::enumerate(list.tile_counts)) {
      expressions_.add_line(
          fmt::format("let tile{} = %tile_index({});", axis, expressions_.print(count)));
      expressions_.define(list.tile_indices[axis].atom(), fmt::format("tile{}", axis));
    }
    for (const auto [i, stage] : std::views::enumerate(list.stages)) {
      const auto& [buffer, address, value, condition] = stage.store;
      if (!std::ranges::contains(kernel.buffers, buffer)) {
        value_names_[buffer] = fmt::format("scratch{}", i);
        expressions_.add_line(fmt::format("let scratch{} = %scratch({}, {});", i,
                                          get_name(buffer.dtype()),
                                          expressions_.print(buffer.shape()[0])));
      }
      expressions_.add_line(fmt::format(
          "%store({}, {}) {};", assign_name(buffer), stage.unrolled_count,
          expressions_.print_region(stage.indices, {&value, 1}, Indices{address, condition})));
    }
  }

  std::string finish_block(const Block& block) {
    for (const Statement* statement : block.statements) print(*statement);
    return expressions_.close_block(assign_names(block.results));
  }

  void print(const Statement& statement) {
    const auto* control = std::get_if<Control>(&statement.operation);
    const Strings results =
        declare(statement.results, control != nullptr && control->kind == Control::Kind::kLength);
    std::string line;
    if (!results.empty()) {
      line = fmt::format("let {} = ", results.size() == 1 ? results[0] : parenthesize(results));
    }
    line +=
        std::visit([&](const auto& operation) { return format(operation); }, statement.operation);
    for (const std::string& origin : statement.origins) line += " @ " + quote_string(origin);
    expressions_.add_line(line + ";");
  }

  std::string format_region(const Map& map, std::span<const Sym> trailing_integers = {}) {
    return expressions_.print_region(map.indices, std::span(&map.body, 1), trailing_integers);
  }

  std::string format(const Constant& constant) { return print_tensor(constant.tensor); }

  std::string format(const Integers& integers) {
    return "%integers" + parenthesize(expressions_.print(integers.elements));
  }

  std::string format(const Map& map) {
    if (map.layout == Layout::kAny) return "%map " + format_region(map);
    return fmt::format("%map({}, {}) {}", kLayoutNames[std::to_underlying(map.layout)],
                       map.unrolled_count, format_region(map, map.store_indices));
  }

  std::string format(const Prefix& prefix) {
    return fmt::format("%prefix({}, {}) {}", get_traits(prefix.combiner).mnemonic, prefix.axis,
                       format_region(prefix.terms));
  }

  std::string format(const Scatter& scatter) {
    const std::string base = format_region(scatter.base);
    return fmt::format("%scatter({}) {} {}",
                       scatter.combiner ? get_traits(*scatter.combiner).mnemonic : "", base,
                       format_region(scatter.updates, scatter.target_indices));
  }

  std::string format(const Reshape& reshape) {
    return fmt::format("%view({})", assign_name(reshape.source));
  }

  std::string format(const Check& check) {
    Strings arguments{expressions_.print(check.condition), quote_string(check.message)};
    arguments.append_range(expressions_.print(check.arguments));
    return "%check" + parenthesize(arguments);
  }

  std::string format(const Extern& call) {
    const OperatorSite& site = call.site;
    Strings arguments{quote_string(site.domain), quote_string(site.name),
                      fmt::to_string(site.version), quote_string(site.node)};
    arguments.append_range(assign_names(call.inputs));
    for (const auto& [key, value] : site.attributes) {
      arguments.push_back(quote_name(key) + " = " + print_attribute(value));
    }
    return "%extern" + parenthesize(arguments);
  }

  std::string format(const KernelCall& call) {
    Strings arguments{fmt::format("kernel{}", call.kernel)};
    arguments.append_range(assign_names(call.inputs));
    arguments.append_range(expressions_.print(call.integers));
    arguments.append_range(call.error_messages | std::views::transform(quote_string));
    if (call.is_in_place) arguments.emplace_back("in_place");
    return "%kernel" + parenthesize(arguments);
  }

  std::string format(const Control& control) {
    using enum Control::Kind;
    Strings arguments = assign_names(control.operands);
    arguments.append_range(expressions_.print(control.integers));
    if (control.kind == kClosure) {
      arguments.push_back("function = " + quote_name(module_.functions[control.index].name));
    } else if (control.index != 0) {
      arguments.push_back(fmt::format("tag = {}", control.index));
    }
    Strings regions;
    for (const Block& block : control.blocks) {
      expressions_.open_block();
      const Strings parameters =
          declare(block.parameters, control.kind == kFor || control.kind == kWhile);
      const std::string header =
          parameters.empty() ? "" : fmt::format("|{}| ", fmt::join(parameters, ", "));
      regions.push_back(" " + header + finish_block(block));
    }
    return fmt::format("%{}{}{}", kControlNames[std::to_underlying(control.kind)],
                       parenthesize(arguments), fmt::join(regions, " else"));
  }

  const Module& module_;
  std::vector<DataType> data_types_;
  Names names_;
  ExpressionPrinter expressions_{names_, [this](Value value) { return assign_name(value); }};
  std::unordered_map<Value, std::string, Hash> value_names_;
  std::string constants_;
};

}  // namespace

std::string print(const Module& module) { return Printer(module).print(); }

}  // namespace lithe::text
