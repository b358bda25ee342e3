#include "core/compiler/onnx/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "core/compiler/onnx/dim_param_specialization.h"
#include "core/compiler/onnx/model_file.h"
#include "core/compiler/onnx/order.h"
#include "core/compiler/onnx/satisfiability.h"
#include "core/compiler/ops/table.h"

namespace lithe::importer {
namespace {

using ir::Value;
using ops::Values;
using Versions = std::map<std::string, std::int64_t>;
using NodeSpan = std::span<const onnx::NodeProto* const>;

// Nested function calls can expand to a graph that is exponentially larger than the file.
constexpr std::int64_t kMaxNodeCount = 2'000'000;

template <class Action>
auto with_error_context(std::string_view kind, std::string_view name, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{} '{}': {}", kind, name, error.what());
  }
}

std::string normalize_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Versions merge_opset_imports(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
    Versions versions) {
  for (const auto& entry : imports) versions[normalize_domain(entry.domain())] = entry.version();
  if (versions[""] > ops::kMaxOpset) {
    fail("the model uses opset {}, expected at most {}", versions[""], ops::kMaxOpset);
  }
  return versions;
}

struct LocalFunction {
  const onnx::FunctionProto* proto;
  Versions versions;
  std::vector<onnx::AttributeProto> defaults;
  // With all calls inlined. Absent until it is computed.
  std::optional<std::int64_t> node_count;
};

struct Scope;

// An attribute, and the scope in which its subgraph resolves outer names.
struct Binding {
  const onnx::AttributeProto* attribute;
  const Scope* scope;
};

// The main graph, or one call of a function.
struct Frame {
  const Versions* versions;
  std::map<std::string, Binding> attributes;
  std::string prefix;  // of its nodes' names
};

struct Scope {
  const Frame* frame;
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Value> values;

  [[nodiscard]] Value find(std::string_view name) const {
    if (name.empty()) return {};
    if (const auto found = values.find(name); found != values.end()) return found->second;
    if (outer == nullptr) fail("the value '{}' is undefined", name);
    return outer->find(name);
  }
};

class Importer {
 public:
  Importer(const ModelSource& source, const CompileOptions& options);

  ir::Module import();

 private:
  using UseCounts = std::map<std::string, int>;

  LocalFunction* find_function(const onnx::NodeProto& proto);
  [[nodiscard]] ops::Node make_node_header(const onnx::NodeProto& proto,
                                           const Versions& versions) const;
  std::int64_t scan_nodes(const Nodes& nodes, const Versions& versions, std::size_t depth,
                          UseCounts& unsupported);
  void check_operators();

  Values make_parameters();
  Values import_graph(const onnx::GraphProto& graph, Scope scope, const Values& arguments);
  Values import_nodes(NodeSpan nodes, Scope& scope, const std::vector<std::string_view>& results);
  Values inline_call(const LocalFunction& function, const onnx::NodeProto& proto,
                     const Scope& caller);
  ops::Node make_node(const onnx::NodeProto& proto, const Scope& scope);
  void add_attribute(ops::Node& node, const std::string& name, Binding binding);

  ModelFile file_;
  const CompileOptions& options_;
  Versions versions_;
  std::map<std::tuple<std::string, std::string, std::string>, LocalFunction> functions_;
  // A graph may be imported several times, and shares one copy of its initializers.
  std::unordered_map<const onnx::TensorProto*, Value> constants_;
};

std::string get_name(const onnx::NodeProto& proto, const Scope& scope) {
  const bool uses_output_name = proto.name().empty() && proto.output_size() > 0;
  return scope.frame->prefix + (uses_output_name ? proto.output(0) : proto.name());
}

// Inside a function, an attribute may refer to an attribute of the call, which may be absent.
std::optional<Binding> resolve_attribute(const onnx::AttributeProto& attribute,
                                         const Scope& scope) {
  if (attribute.ref_attr_name().empty()) return Binding{&attribute, &scope};
  const auto found = scope.frame->attributes.find(attribute.ref_attr_name());
  return found == scope.frame->attributes.end() ? std::nullopt : std::optional(found->second);
}

// Omits initializers, which old exporters also list as inputs.
std::vector<const onnx::ValueInfoProto*> get_graph_inputs(const onnx::GraphProto& graph) {
  std::set<std::string_view> initializers;
  for (const auto& tensor : graph.initializer()) initializers.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) initializers.insert(tensor.values().name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!initializers.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

std::optional<ir::Type> get_type_hint(const onnx::ValueInfoProto& value) {
  try {
    ir::Type type = import_type(value.type());
    if (!type.any_rank) return type;
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void define_outputs(const onnx::NodeProto& proto, const Values& outputs, Scope& scope) {
  for (int k = 0; k < proto.output_size(); ++k) {
    if (proto.output(k).empty()) continue;
    if (k >= std::ssize(outputs) || !outputs[k]) {
      fail("{} '{}': the operator has no output {}", proto.op_type(), get_name(proto, scope), k);
    }
    scope.values[proto.output(k)] = outputs[k];
    if (outputs[k]->name.empty()) outputs[k]->name = proto.output(k);
  }
}

Importer::Importer(const ModelSource& source, const CompileOptions& options)
    : file_(source),
      options_(options),
      versions_(merge_opset_imports(file_.model().opset_import(), {{"", 1}})) {
  for (const onnx::FunctionProto& function : file_.model().functions()) {
    functions_[{normalize_domain(function.domain()), function.name(), get_overload(function)}] = {
        &function, merge_opset_imports(function.opset_import(), versions_),
        get_default_attributes(function)};
  }
}

LocalFunction* Importer::find_function(const onnx::NodeProto& proto) {
  if (functions_.empty()) return nullptr;
  const auto found =
      functions_.find({normalize_domain(proto.domain()), proto.op_type(), get_overload(proto)});
  return found == functions_.end() ? nullptr : &found->second;
}

ops::Node Importer::make_node_header(const onnx::NodeProto& proto, const Versions& versions) const {
  ops::Node node{
      .domain = normalize_domain(proto.domain()), .op = proto.op_type(), .options = &options_};
  if (const auto found = versions.find(node.domain); found != versions.end()) {
    node.version = found->second;
  }
  return node;
}

// Counts the uses of `unsupported` operators, and returns the node count with all calls inlined.
std::int64_t Importer::scan_nodes(const Nodes& nodes, const Versions& versions, std::size_t depth,
                                  UseCounts& unsupported) {
  if (depth > kMaxGraphDepth) {
    fail("the model's functions and subgraphs are recursive, or their nesting depth exceeds {}",
         kMaxGraphDepth);
  }
  std::int64_t count = 0;
  for (const onnx::NodeProto& proto : nodes) {
    ++count;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      if (attribute.has_g())
        count += scan_nodes(attribute.g().node(), versions, depth + 1, unsupported);
    }
    if (LocalFunction* function = find_function(proto)) {
      if (!function->node_count) {
        function->node_count =
            scan_nodes(function->proto->node(), function->versions, depth + 1, unsupported);
      }
      count += *function->node_count;
    } else if (const ops::Node node = make_node_header(proto, versions); !ops::is_supported(node)) {
      ++unsupported[ops::describe_unsupported(node)];
    }
    if (count > kMaxNodeCount)
      fail("the model has more than {} nodes, the maximum node count", kMaxNodeCount);
  }
  return count;
}

void Importer::check_operators() {
  UseCounts unsupported;
  scan_nodes(file_.model().graph().node(), versions_, 0, unsupported);
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [name, count] : unsupported) {
    list += fmt::format("\n  {}: {} node{}", name, count, count == 1 ? "" : "s");
  }
  fail("the model uses unsupported operators:{}\nA plugin on --plugin-path can supply them.", list);
}

Value make_parameter(const onnx::ValueInfoProto& input, const CompileOptions& options) {
  ir::Type type = import_type(input.type());
  if (const auto shape_option = options.shapes.find(input.name());
      shape_option != options.shapes.end()) {
    ir::Type* tensor = &type;
    while (!tensor->children.empty()) tensor = tensor->children.data();
    tensor->any_rank = false;
    tensor->extents.assign(shape_option->second.begin(), shape_option->second.end());
  }
  if (type.any_rank) {
    fail("the model does not declare its rank; set it with --shape, as in --shape '{}=1x?'",
         input.name());
  }
  const Value value = ir::make_value(type);
  value->name = input.name();
  const auto& dims = input.type().tensor_type().shape().dim();
  if (std::cmp_equal(dims.size(), value.rank())) {
    for (const auto& dim : dims) value->dimension_names.push_back(dim.dim_param());
  }
  return value;
}

Values Importer::make_parameters() {
  Values values;
  std::vector<std::string_view> names;
  std::set<std::string_view> unique_names;
  for (const onnx::ValueInfoProto* input : get_graph_inputs(file_.model().graph())) {
    if (!unique_names.insert(input->name()).second) {
      fail("the model has two inputs named '{}'", input->name());
    }
    names.emplace_back(input->name());
    values.push_back(with_error_context("input", input->name(),
                                        [&] { return make_parameter(*input, options_); }));
  }
  for (const auto& [name, shape] : options_.shapes) {
    if (!unique_names.contains(name)) {
      fail("--shape names '{}', but the model's inputs are: {}", name, fmt::join(names, ", "));
    }
  }
  return values;
}

Values Importer::import_graph(const onnx::GraphProto& graph, Scope scope, const Values& arguments) {
  const std::vector<const onnx::ValueInfoProto*> inputs = get_graph_inputs(graph);
  if (inputs.size() != arguments.size()) {
    fail("the graph '{}' has {} inputs, expected {}", graph.name(), inputs.size(),
         arguments.size());
  }
  for (std::size_t k = 0; k < inputs.size(); ++k) scope.values[inputs[k]->name()] = arguments[k];
  const auto define = [&](const std::string& name, const auto& read) {
    (scope.values[name] = with_error_context("initializer", name, read))->name = name;
  };
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    define(tensor.name(), [&] {
      if (const auto known = constants_.find(&tensor); known != constants_.end())
        return known->second;
      const Value value = file_.import(tensor);
      if (value.defined_by<ir::Constant>() != nullptr) constants_[&tensor] = value;
      return value;
    });
  }
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) {
    define(tensor.values().name(), [&] { return ir::constant(file_.read(tensor)); });
  }
  std::vector<std::string_view> results;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    if (output.name().empty()) fail("the graph '{}' has an output without a name", graph.name());
    results.emplace_back(output.name());
  }
  return import_nodes(sort_topologically(graph.node()), scope, results);
}

Values Importer::import_nodes(NodeSpan nodes, Scope& scope,
                              const std::vector<std::string_view>& results) {
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const onnx::NodeProto& proto = *nodes[k];
    if (const LocalFunction* function = find_function(proto)) {
      define_outputs(proto, inline_call(*function, proto, scope), scope);
      continue;
    }
    ops::Node node = with_error_context(proto.op_type(), get_name(proto, scope),
                                        [&] { return make_node(proto, scope); });
    bool has_imported_remainder = false;
    node.import_remaining_nodes = [&](const Values& outputs) {
      has_imported_remainder = true;
      Scope branch{scope.frame, &scope};
      define_outputs(proto, outputs, branch);
      return import_nodes(nodes.subspan(k + 1), branch, results);
    };
    const Values outputs = ops::apply(node);
    if (has_imported_remainder) return outputs;
    define_outputs(proto, outputs, scope);
  }
  Values values;
  for (const std::string_view name : results) values.push_back(scope.find(name));
  return values;
}

Values Importer::inline_call(const LocalFunction& function, const onnx::NodeProto& proto,
                             const Scope& caller) {
  const onnx::FunctionProto& body = *function.proto;
  Frame frame{.versions = &function.versions, .prefix = get_name(proto, caller) + "/"};
  Scope scope{&frame};
  for (const auto& attribute : function.defaults) {
    frame.attributes[attribute.name()] = {&attribute, &scope};
  }
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (const auto binding = resolve_attribute(attribute, caller))
      frame.attributes[attribute.name()] = *binding;
  }
  for (int k = 0; k < body.input_size(); ++k) {
    scope.values[body.input(k)] = k < proto.input_size() ? caller.find(proto.input(k)) : Value();
  }
  return import_nodes(sort_topologically(body.node()), scope,
                      {body.output().begin(), body.output().end()});
}

ops::Node Importer::make_node(const onnx::NodeProto& proto, const Scope& scope) {
  ops::Node node = make_node_header(proto, *scope.frame->versions);
  node.name = get_name(proto, scope);
  for (const std::string& name : proto.input()) node.inputs.push_back(scope.find(name));
  for (const std::string& name : proto.output()) node.outputs.push_back(!name.empty());
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (const std::optional<Binding> binding = resolve_attribute(attribute, scope)) {
      with_error_context("attribute", attribute.name(),
                         [&] { add_attribute(node, attribute.name(), *binding); });
    }
  }
  return node;
}

void Importer::add_attribute(ops::Node& node, const std::string& name, Binding binding) {
  const onnx::AttributeProto& a = *binding.attribute;
  const auto set = [&](Attribute value) { node.attributes[name] = std::move(value); };
  switch (a.type()) {
    case onnx::AttributeProto::INT:
      return set(a.i());
    case onnx::AttributeProto::FLOAT:
      return set(a.f());
    case onnx::AttributeProto::STRING:
      return set(a.s());
    case onnx::AttributeProto::TENSOR:
      return set(file_.read(a.t()));
    case onnx::AttributeProto::SPARSE_TENSOR:
      return set(file_.read(a.sparse_tensor()));
    case onnx::AttributeProto::INTS:
      return set(ops::Ints(a.ints().begin(), a.ints().end()));
    case onnx::AttributeProto::FLOATS:
      return set(std::vector<float>(a.floats().begin(), a.floats().end()));
    case onnx::AttributeProto::STRINGS:
      return set(std::vector<std::string>(a.strings().begin(), a.strings().end()));
    case onnx::AttributeProto::TYPE_PROTO:
      node.types[name] = import_type(a.tp());
      return;
    case onnx::AttributeProto::GRAPH:
      break;
    default:
      fail("the attribute type {} is not supported", a.AttributeType_Name(a.type()));
  }
  ops::Graph& graph = node.graphs[name];
  for (const auto* input : get_graph_inputs(a.g()))
    graph.parameters.push_back(get_type_hint(*input));
  for (const auto& output : a.g().output()) graph.results.push_back(get_type_hint(output));
  graph.import = [this, binding](const Values& arguments) {
    return import_graph(binding.attribute->g(), {binding.scope->frame, binding.scope}, arguments);
  };
}

std::map<std::string, std::string> collect_metadata(const onnx::ModelProto& model) {
  std::map<std::string, std::string> metadata{
      {"onnx.producer_name", model.producer_name()},
      {"onnx.domain", model.domain()},
      {"onnx.model_version",
       model.model_version() == 0 ? "" : std::to_string(model.model_version())},
      {"onnx.doc_string", model.doc_string()},
      {"onnx.graph_name", model.graph().name()},
      {"onnx.graph_doc_string", model.graph().doc_string()},
  };
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  for (const auto& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  return metadata;
}

ir::Module Importer::import() {
  const onnx::GraphProto& graph = file_.model().graph();
  if (graph.output().empty()) fail("the model has no outputs");
  check_operators();
  ir::Module module{.metadata = collect_metadata(file_.model())};
  ir::Function& main =
      module.functions.emplace_back(ir::Function{.name = "main", .is_entry = true});
  for (const onnx::ValueInfoProto& output : graph.output())
    main.result_names.push_back(output.name());
  const ir::BlockScope block(main.body);
  const Frame frame{&versions_};
  main.body.parameters = make_parameters();
  main.body.results = specialize_equal_dim_params(
      main.body.parameters,
      [&](const Values& arguments) { return import_graph(graph, {&frame}, arguments); });
  require_satisfiable_checks(main);
  return module;
}

}  // namespace

ir::Module import_model(const ModelSource& source, const CompileOptions& options) {
  return Importer(source, options).import();
}

}  // namespace lithe::importer
