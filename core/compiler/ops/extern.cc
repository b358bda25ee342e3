#include "core/compiler/ops/extern.h"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <utility>

#include "core/compiler/ir/context.h"
#include "core/plugin_host/operator.h"

namespace lithe::ops {
namespace {

constexpr std::string_view kStandardDomain = "lithe";

// Evaluates a plugin's shape function on symbols. A handle is an index into `symbols_`, where an
// absent symbol is a data-dependent extent.
class SymbolAlgebra {
 public:
  struct Output {
    DType dtype;
    std::vector<LitheDim> dims;
  };

  explicit SymbolAlgebra(const Values& inputs) : inputs_(inputs) {}

  LitheDim make_handle(std::optional<Sym> symbol) {
    symbols_.push_back(symbol);
    return {std::ssize(symbols_) - 1};
  }
  [[nodiscard]] std::optional<Sym> get_symbol(LitheDim dim) const {
    if (dim.handle < 0 || dim.handle >= std::ssize(symbols_))
      fail("the shape function returned invalid LitheDim handle {}", dim.handle);
    return symbols_[dim.handle];
  }

  LitheDim constant(std::int64_t value) { return make_handle(value); }
  LitheDim data_dependent() { return make_handle(std::nullopt); }
  [[nodiscard]] std::optional<std::int64_t> known(LitheDim dim) const {
    return get_symbol(dim) ? get_symbol(dim)->constant() : std::nullopt;
  }

  LitheDim compute(LitheArithmetic op, LitheDim lhs, LitheDim rhs) {
    const std::optional<Sym> a = get_symbol(lhs);
    const std::optional<Sym> b = get_symbol(rhs);
    if (!a || !b) return data_dependent();
    switch (op) {
      case LITHE_ADD:
        return make_handle(*a + *b);
      case LITHE_SUBTRACT:
        return make_handle(*a - *b);
      case LITHE_MULTIPLY:
        return make_handle(*a * *b);
      case LITHE_DIVIDE:
        return make_handle(*a / *b);
      case LITHE_MIN:
        return make_handle(min(*a, *b));
      case LITHE_MAX:
        return make_handle(max(*a, *b));
    }
    fail("the shape function uses unknown LitheArithmetic {}", std::to_underlying(op));
  }

  LitheDim element(std::size_t input, std::int64_t index) {
    const Tensor x = inputs_[input];
    const Sym count = count_elements(x.shape());
    ir::require(in_bounds(index, count),
                "the shape function reads element {} of a tensor with {} elements", {index, count});
    return make_handle(
        read_elements(map({}, [&](Index) { return x[unflatten(index, x.shape())]; })).front());
  }

  void require(LitheDim lhs, LitheRelation relation, LitheDim rhs, const char* what) const {
    const std::optional<Sym> a = get_symbol(lhs);
    const std::optional<Sym> b = get_symbol(rhs);
    if (!a || !b) return;
    const Sym condition = relation == LITHE_EQUAL     ? equal(*a, *b)
                          : relation == LITHE_AT_MOST ? less_equal(*a, *b)
                                                      : less_equal(*b, *a);
    ir::require(condition, escape_braces(what) + std::string(get_relation_pattern(relation)),
                {*a, *b});
  }

  void output(DType dtype, std::span<const LitheDim> dims) {
    outputs.push_back({dtype, {dims.begin(), dims.end()}});
  }

  std::vector<Output> outputs;

 private:
  const Values& inputs_;
  std::vector<std::optional<Sym>> symbols_{0};  // a failed callback returns handle 0
};

OperatorFinder make_finder(const Node& node) {
  std::vector<Plugin> linked_plugins;
  if (node.options->standard_plugin != nullptr)
    linked_plugins.push_back(open_linked_plugin(node.options->standard_plugin));
  return {std::move(linked_plugins), node.options->plugin_path};
}

void run_shape_function(const PreparedOperator& op, const Values& inputs, SymbolAlgebra& algebra) {
  std::vector<std::vector<LitheDim>> dims(inputs.size());
  std::vector<LitheShape> shapes(inputs.size());
  std::vector<const LitheShape*> pointers(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    if (!inputs[i].is_tensor()) fail("input {} is not a tensor", i);
    for (const Sym extent : inputs[i].shape()) dims[i].push_back(algebra.make_handle(extent));
    shapes[i] = {sizeof(LitheShape), static_cast<std::int32_t>(inputs[i].dtype()),
                 static_cast<std::uint32_t>(dims[i].size()), dims[i].data()};
    pointers[i] = &shapes[i];
  }
  op.infer(algebra, pointers);
}

// `output_count` is the node's output count, or 0 for all outputs of the operator.
Values append_call(const Node& node, OperatorSite site, const Values& inputs,
                   std::size_t output_count) {
  site.node = Context::current().origin;
  SymbolAlgebra algebra(inputs);
  const FoundOperator found = make_finder(node).require(site.domain, site.name, site.version);
  run_shape_function(PreparedOperator(found, site, output_count), inputs, algebra);
  check_output_count(algebra.outputs.size(), output_count);
  if (output_count != 0) algebra.outputs.resize(output_count);

  // The VM checks the static extents of a plugin's outputs. A plugin file can be replaced after
  // compilation, so its symbolic extents are checked too, because kernels rely on them.
  const bool is_replaceable = !found.plugin.file.empty();
  std::map<std::int64_t, Sym> extents;  // by handle
  std::vector<Type> types;
  for (const auto& [dtype, dims] : algebra.outputs) {
    Type& type = types.emplace_back(Type{.dtype = dtype});
    ValueType& declared_type = site.outputs.emplace_back(ValueType{.dtype = dtype});
    for (const LitheDim dim : dims) {
      std::optional<Sym> extent = algebra.get_symbol(dim);
      if (extent) extent = extents[dim.handle] = require_extent(*extent);
      declared_type.shape.push_back({.extent = extent ? extent->constant() : std::nullopt});
      type.extents.push_back(is_replaceable && !declared_type.shape.back().extent ? std::nullopt
                                                                                  : extent);
    }
  }
  Values results = append(Extern{std::move(site), inputs}, types).results;
  for (std::size_t i = 0; i < results.size(); ++i) {
    Shape shape;
    for (const LitheDim dim : algebra.outputs[i].dims) {
      const Sym actual = results[i].shape()[shape.size()];
      shape.push_back(extents.try_emplace(dim.handle, actual).first->second);
      require(
          equal(actual, shape.back()),
          "an output has extent {}, expected {} from the plugin that the model was compiled with",
          {actual, shape.back()});
    }
    if (shape != results[i].shape()) results[i] = reshape(results[i], shape);
  }
  return results;
}

}  // namespace

bool has_plugin_operator(const Node& node) {
  return make_finder(node).find(node.domain, node.op, node.version).has_value();
}

std::string describe_plugin_search(const Node& node) {
  OperatorFinder finder = make_finder(node);
  finder.find(node.domain, node.op, node.version);
  const std::vector<std::string> near_matches = finder.describe_near_matches(node.domain, node.op);
  return near_matches.empty() ? "" : fmt::format(" ({})", fmt::join(near_matches, "; "));
}

Values call_plugin_operator(const Node& node) {
  if (!node.graphs.empty()) fail("a plugin operator cannot have a graph attribute");
  return append_call(node,
                     {.domain = node.domain,
                      .name = node.op,
                      .version = node.version,
                      .attributes = node.attributes},
                     node.inputs, node.outputs.size());
}

Values call_standard_operator(const Node& node, std::string_view op, const Values& inputs,
                              Attributes attributes) {
  return append_call(node,
                     {.domain = std::string(kStandardDomain),
                      .name = std::string(op),
                      .attributes = std::move(attributes)},
                     inputs, 0);
}

}  // namespace lithe::ops
