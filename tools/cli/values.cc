#include "tools/cli/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "core/base/error.h"
#include "core/base/source_file.h"
#include "tools/cli/tensors/elements.h"
#include "tools/cli/tensors/literal.h"
#include "tools/cli/tensors/npy.h"
#include "tools/cli/tensors/onnx_tensor.h"
#include "tools/driver/driver.h"

namespace lithe::cli {
namespace {

namespace fs = std::filesystem;

// A field's name grows with its depth, so the names of a value take space quadratic in its depth.
constexpr int kMaxNestingDepth = 2000;

void check_depth(int depth) {
  if (depth > kMaxNestingDepth) {
    fail("a value's nesting depth exceeds {}; use the C or Python API", kMaxNestingDepth);
  }
}

std::string make_field_name(const std::string& name, auto field) {
  return fmt::format("{}.{}", name, field);
}

template <class Read>
auto read_with_context(std::string_view context, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("cannot read {}: {}", context, error.what());
  }
}

HostTensor read_tensor_file(const fs::path& path, DType expected) {
  const Bytes contents = read_source_file(path);
  return read_with_context(fmt::format("'{}'", path.native()), [&] {
    if (contents.view.empty()) fail("the file is empty");
    if (is_npz(contents.view))
      fail("the file is a .npz archive; pass it with --inputs or --expected");
    if (is_npy(contents.view) || has_extension(path, ".npy")) return parse_npy(contents, expected);
    return parse_onnx_tensor(contents.view);
  });
}

bool has_tensor_extension(const fs::path& path) {
  return has_extension(path, ".npy") || has_extension(path, ".npz") || has_extension(path, ".pb");
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// Valid literal text is parsed as a literal, even if a file has that name.
HostTensor read_value(const std::string& name, const std::string& text, DType expected) {
  try {
    if (!has_tensor_extension(text)) {
      return read_with_context(fmt::format("the value of '{}'", name),
                               [&] { return parse_literal(text, expected); });
    }
  } catch (const Error&) {
    if (!is_file(text)) throw;
  }
  return read_tensor_file(text, expected);
}

// Whether `suffix` is empty, or selects a field of a compound value, as ".0.tag" does.
bool is_field_suffix(std::string_view suffix) {
  if (suffix.ends_with(".tag")) suffix.remove_suffix(4);
  return suffix.empty() || (suffix.starts_with('.') &&
                            suffix.find_first_not_of(".0123456789") == std::string_view::npos);
}

// Returns the index of the '=' after the longest name of a port, or of a port's field, that
// `assignment` starts with. A port's name may itself contain '='.
std::optional<std::size_t> find_name_end(std::string_view assignment,
                                         std::span<const LithePort* const> ports) {
  std::optional<std::size_t> name_end;
  for (const LithePort* port : ports) {
    const std::string_view name = view_of(port->name);
    const std::size_t end = assignment.find('=', name.size());
    if (assignment.starts_with(name) && end != std::string_view::npos &&
        is_field_suffix(assignment.substr(name.size(), end - name.size()))) {
      name_end = std::max(name_end.value_or(0), end);
    }
  }
  return name_end;
}

// Splits NAME=VALUE, or pairs a VALUE with the only port's name. A VALUE may contain '=' too.
std::pair<std::string, std::string> split_assignment(const std::string& assignment,
                                                     std::span<const LithePort* const> ports) {
  // A model may list one output several times.
  const bool has_one_name =
      !ports.empty() && std::ranges::all_of(ports, [&](const LithePort* port) {
        return view_of(port->name) == view_of(ports[0]->name);
      });
  std::optional<std::size_t> name_end = find_name_end(assignment, ports);
  if (name_end) {
    // For a port `lr`, "lr=0.1.npy" is a path if that file exists and "0.1.npy" does not.
    if (has_one_name && has_tensor_extension(assignment) && is_file(assignment) &&
        !is_file(assignment.substr(*name_end + 1))) {
      name_end.reset();
    }
  } else if (assignment.contains('=') && !is_file(assignment) && !assignment.starts_with('[') &&
             !assignment.starts_with('"') && !assignment.starts_with("./")) {
    name_end = assignment.find('=');  // an unknown name, which the caller reports
  }
  if (name_end) return {assignment.substr(0, *name_end), assignment.substr(*name_end + 1)};
  if (!has_one_name) fail("'{0}' has no tensor name, expected NAME={0}", assignment);
  return {std::string(view_of(ports[0]->name)), assignment};
}

std::string describe_ports(std::span<const LithePort* const> ports) {
  std::string text;
  for (const LithePort* port : ports) {
    text += fmt::format("\n  {}: {}", view_of(port->name), view_of(port->type->text));
  }
  return text.empty() ? " none" : text;
}

HostTensor to_host_tensor(const Handle& value) {
  const auto dtype = static_cast<DType>(value.tensor()->dtype);
  HostTensor tensor{dtype, {value.shape().begin(), value.shape().end()}};
  if (dtype != DType::kString) {
    tensor.data = {std::make_shared<Handle>(value),
                   {static_cast<const std::byte*>(value.tensor()->data),
                    static_cast<std::size_t>(compute_size_bytes(dtype, tensor.shape))}};
    return tensor;
  }
  for (const LitheString* text : value.elements<const LitheString*>()) {
    tensor.strings.emplace_back(text == nullptr ? "" : view_of(*text));
  }
  return tensor;
}

void flatten(const std::string& name, const Handle& value, const LitheType& type, int depth,
             std::vector<NamedTensor>& tensors) {
  check_depth(depth);
  if (value.tensor() != nullptr) return tensors.push_back({name, to_host_tensor(value)});
  const LitheType* const* types = type.children;
  if (type.kind == LITHE_DATA) {
    const std::int64_t tag = value.tag();
    tensors.push_back({make_field_name(name, "tag"),
                       {DType::kI64, {}, copy_bytes(std::as_bytes(std::span(&tag, 1)))}});
    types = type.constructors[tag]->fields;
  }
  for (std::size_t i = 0; i < value.field_count(); ++i) {
    flatten(type.kind == LITHE_OPTIONAL ? name : make_field_name(name, i), value.field(i),
            *types[type.kind == LITHE_SEQUENCE ? 0 : i], depth + 1, tensors);
  }
}

}  // namespace

TensorSources collect_tensor_sources(const TensorArguments& arguments,
                                     std::span<const LithePort* const> ports,
                                     const OverwriteGuard& guard) {
  TensorSources sources;
  for (const std::string& assignment : arguments.assignments) {
    const auto [name, text] = split_assignment(assignment, ports);
    guard.check_input("a tensor file", text);
    if (!sources.emplace(name, std::bind_front(read_value, name, text)).second) {
      fail("'{}' is specified twice", name);
    }
  }
  TensorSources members;
  for (const fs::path& path : arguments.archives) {
    guard.check_input("a tensor file", path);
    const Bytes contents = read_source_file(path);
    const std::string quoted_path = fmt::format("'{}'", path.native());
    for (const NpzMember& member :
         read_with_context(quoted_path, [&] { return parse_npz(contents.view); })) {
      const auto source = [member, quoted_path](DType expected) {
        return read_with_context(fmt::format("'{}' in {}", member.name, quoted_path),
                                 [&] { return parse_npy(member.npy, expected); });
      };
      if (!members.emplace(member.name, source).second)
        fail("'{}' is specified twice", member.name);
    }
  }
  sources.merge(members);
  return sources;
}

Inputs::Inputs(const TensorArguments& arguments, std::span<const LithePort* const> ports,
               const OverwriteGuard& guard)
    : unbound_(collect_tensor_sources(arguments, ports, guard)) {
  for (const LithePort* port : ports) {
    values_.push_back(bind(std::string(view_of(port->name)), *port->type, 0));
  }
  if (!unbound_.empty()) {
    fail("the model has no input '{}'. Its inputs are:{}", unbound_.begin()->first,
         describe_ports(ports));
  }
  if (!missing_.empty()) {
    fail("no value for '{}': pass --input NAME=VALUE or --inputs FILE.npz. The inputs are:{}",
         fmt::join(missing_, "', '"), describe_ports(ports));
  }
}

bool Inputs::has_source(const std::string& name) const {
  const auto first_field = unbound_.lower_bound(name + '.');
  return unbound_.contains(name) ||
         (first_field != unbound_.end() && first_field->first.starts_with(name + '.'));
}

Handle Inputs::bind_fields(const std::string& name, std::span<const LitheType* const> types,
                           std::uint32_t tag, int depth) {
  std::vector<Handle> fields;
  for (const LitheType* type : types) {
    fields.push_back(bind(make_field_name(name, fields.size()), *type, depth + 1));
  }
  return missing_.empty() ? Handle::tuple(fields, tag) : Handle();
}

Handle Inputs::bind(const std::string& name, const LitheType& type, int depth) {
  check_depth(depth);
  if (type.kind == LITHE_TUPLE)
    return bind_fields(name, {type.children, type.child_count}, 0, depth);
  if (type.kind == LITHE_SEQUENCE) {
    std::vector<const LitheType*> types;
    while (has_source(make_field_name(name, types.size()))) types.push_back(type.children[0]);
    return bind_fields(name, types, 0, depth);
  }
  if (type.kind == LITHE_OPTIONAL) {
    if (!has_source(name)) return Handle::tuple({});
    const Handle content = bind(name, *type.children[0], depth + 1);
    return missing_.empty() ? Handle::tuple({&content, 1}) : Handle();
  }
  if (type.kind == LITHE_CLOSURE)
    fail("input '{}' is a function, which the command line cannot construct", name);

  const std::string key = type.kind == LITHE_DATA ? make_field_name(name, "tag") : name;
  const auto source = unbound_.extract(key);
  if (source.empty()) {
    missing_.push_back(key);
    return {};
  }
  if (type.kind == LITHE_TENSOR) {
    const LitheTensor& tensor =
        tensors_.emplace_back(source.mapped()(static_cast<DType>(type.dtype))).get();
    return Handle::wrap(tensor.dtype, {tensor.shape, tensor.rank}, tensor.data);
  }
  const HostTensor tag = source.mapped()(DType::kI64);
  const Number index = is_integer(tag.dtype) && tag.shape.empty() ? read_element(tag, 0) : -1;
  if (index < 0 || index >= type.constructor_count) {
    fail("'{}' is not an integer scalar below {}, the constructor count of {}", key,
         type.constructor_count, view_of(type.text));
  }
  const auto constructor_index = static_cast<std::uint32_t>(index);
  const LitheConstructor& constructor = *type.constructors[constructor_index];
  return bind_fields(name, {constructor.fields, constructor.field_count}, constructor_index, depth);
}

std::vector<NamedTensor> flatten(std::span<const Handle> values,
                                 std::span<const LithePort* const> ports) {
  std::vector<NamedTensor> tensors;
  std::set<std::string_view> port_names;
  for (const auto& [value, port] : std::views::zip(values, ports)) {
    if (!port_names.insert(view_of(port->name)).second) continue;
    flatten(std::string(view_of(port->name)), value, *port->type, 0, tensors);
  }
  return tensors;
}

}  // namespace lithe::cli
