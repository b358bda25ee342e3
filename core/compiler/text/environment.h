// The name bindings at one point of a text program.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/compiler/ir/control.h"
#include "core/compiler/options.h"
#include "core/compiler/text/syntax.h"

namespace lithe::text {

using namespace ir;

// A dimension or a number is not yet a tensor, since it adopts the type of the other operand. A
// Scalar is a part of an element expression.
using Item = std::variant<Value, Sym, double, Scalar>;

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

// The declarations, which are visible everywhere.
struct Program {
  struct Constructor {
    std::uint32_t data_type;
    std::uint32_t tag;
  };
  struct Function {
    std::uint32_t index;
    const Syntax* syntax;
  };

  const CompileOptions& options;
  Module module;
  ByName<std::uint32_t> data_types;
  ByName<Constructor> constructors;
  ByName<Function> functions;
  ByName<std::uint32_t> kernels;
  ByName<Item> constants;
};

// One scope of names, nested in its outer scopes.
class Environment {
 public:
  // Turns an item of the enclosing function into one of a closure.
  using Capture = std::function<Item(const Item&)>;

  explicit Environment(Program& program) : program(program) {}
  [[nodiscard]] Environment nested(Capture capture = {});

  void bind(const std::string& name, Item item) { names_.insert_or_assign(name, item); }
  std::optional<Item> find(const std::string& name);
  // Fails if the name is unknown.
  Item item(const Syntax& name);

  [[nodiscard]] std::string describe(const Type& type) const;

  Program& program;

 private:
  std::optional<Item> find_local(const std::string& name);

  Environment* outer_ = nullptr;
  Capture capture_;
  ByName<Item> names_;
};

}  // namespace lithe::text
