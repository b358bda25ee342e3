// Turns the declarations of a text program into a module.

#include <algorithm>

#include "core/compiler/ir/verify.h"
#include "core/compiler/text/calls.h"
#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/expressions.h"
#include "core/compiler/text/kernels.h"
#include "core/compiler/text/literals.h"
#include "core/compiler/text/text.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;
using Declarations = std::span<const Syntax>;

template <class T>
void declare(ByName<T>& table, const Syntax& name, T entry) {
  if (!table.emplace(name.text, entry).second) fail_at(name, "'{}' is declared twice", name.text);
}

void declare_types(Declarations declarations, Environment& names) {
  Program& program = names.program;
  for (const Syntax& type : declarations) {
    if (type.kind != Kind::kType) continue;
    if (type.children.empty()) fail_at(type, "'{}' needs a constructor", type.text);
    declare(program.data_types, type, static_cast<std::uint32_t>(program.data_types.size()));
    program.module.data_types.push_back({type.text, {}});
  }
  for (const Syntax& type : declarations) {
    if (type.kind != Kind::kType) continue;
    const std::uint32_t index = program.data_types.at(type.text);
    std::vector<Constructor>& constructors = program.module.data_types[index].constructors;
    for (const Syntax& constructor : type.children) {
      declare(program.constructors, constructor,
              {index, static_cast<std::uint32_t>(constructors.size())});
      constructors.push_back({constructor.text, {}});
      for (const Type& field : parse_types(constructor, names)) {
        constructors.back().fields.push_back(to_value_type(field));
      }
    }
  }
}

// A constant that doesn't fold here is computed by the initializer, or folded by a pass.
void declare_constant(const Syntax& let, Environment& names) {
  Module& module = names.program.module;
  const BlockScope scope(module.initializer);
  Environment own = names.nested();
  lower_let(let, own);
  for (const Syntax& binding : let[0].children) {
    Item item = *own.find(binding.text);
    if (const Sym* number = std::get_if<Sym>(&item); number != nullptr && !number->constant()) {
      item = to_value(item);
    }
    declare(names.program.constants, binding, item);
    const Value* value = std::get_if<Value>(&item);
    if (value == nullptr || value->defined_by<Constant>() != nullptr) continue;
    if (!value->is_tensor() || !get_static_shape(value->shape())) {
      fail_at(binding, "constant type is {}, expected a tensor of static shape",
              names.describe(value->type()));
    }
    (*value)->known_elements.clear();
    module.initializer.results.push_back(*value);
  }
}

// Literals come first, so that long ones can be at the end of a file.
void declare_constants(Declarations declarations, Environment& names) {
  for (const bool literals : {true, false}) {
    for (const Syntax& let : declarations) {
      if (let.kind == Kind::kLet && is_tensor_literal(let[1]) == literals) {
        declare_constant(let, names);
      }
    }
  }
}

void check_distinct_names(std::span<const Syntax> ports) {
  ByName<bool> seen;
  for (const Syntax& port : ports) {
    if (port.kind == Kind::kBinding) declare(seen, port, true);
  }
}

void declare_functions(Declarations declarations, Environment& names) {
  Program& program = names.program;
  std::vector<const Syntax*> functions;
  for (const Syntax& syntax : declarations) {
    if (syntax.kind != Kind::kFunction && syntax.kind != Kind::kEntry) continue;
    if (syntax.text.empty()) fail_at(syntax, "a function needs a name");
    declare(program.functions, syntax, {static_cast<std::uint32_t>(functions.size()), &syntax});
    functions.push_back(&syntax);
    if (syntax.kind != Kind::kEntry) continue;
    check_distinct_names(syntax[0].items());
    check_distinct_names(syntax[1].items());
  }
  // Closures are added after these.
  program.module.functions.resize(functions.size());
  for (std::size_t i = 0; i < functions.size(); ++i) {
    ir::Function function =
        with_location(*functions[i], [&] { return lower_function(*functions[i], names); });
    program.module.functions[i] = std::move(function);
  }
}

void declare_kernels(Declarations declarations, Program& program) {
  for (const Syntax& syntax : declarations) {
    if (syntax.kind != Kind::kKernel) continue;
    if (syntax.text.empty()) fail_at(syntax, "a kernel needs a name");
    declare(program.kernels, syntax, static_cast<std::uint32_t>(program.kernels.size()));
    program.module.kernels.push_back(parse_kernel(syntax, program));
  }
}

void check_entries(const Module& module, const CompileOptions& options) {
  if (std::ranges::none_of(module.functions, &ir::Function::is_entry)) {
    throw LocatedError({},
                       "the program has no entry; declare one as 'entry main(...) -> ... { ... }'");
  }
  for (const auto& shape : options.shapes) {
    const auto has_input = [&](const ir::Function& function) {
      return function.is_entry && std::ranges::any_of(function.body.parameters, [&](Value value) {
               return value->name == shape.first;
             });
    };
    if (std::ranges::none_of(module.functions, has_input)) {
      fail("--shape names '{}', but no entry has such an input", shape.first);
    }
  }
}

}  // namespace

Module parse(const ModelSource& source, const CompileOptions& options) {
  try {
    const std::span bytes = source.contents.view;
    const std::vector<Syntax> declarations =
        parse_syntax({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    Program program{.options = options};
    Environment names(program);
    for (const Syntax& syntax : declarations) {
      if (syntax.kind == Kind::kMetadata) program.module.metadata[syntax.text] = syntax[0].text;
      if (syntax.kind == Kind::kLastPass) program.module.last_pass = syntax.text;
    }
    declare_kernels(declarations, program);
    declare_types(declarations, names);
    declare_constants(declarations, names);
    declare_functions(declarations, names);
    check_entries(program.module, options);
    verify(program.module);
    return std::move(program.module);
  } catch (const LocatedError& error) {
    fail("{}:{}", source.path.empty() ? "<text>" : source.path.string(), error.what());
  }
}

}  // namespace lithe::text
