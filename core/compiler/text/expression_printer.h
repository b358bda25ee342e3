// Prints symbolic integers and element expressions. A long subexpression gets a name, so that the
// text is linear in the number of distinct nodes.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::text {

// Generates unique names.
class Names {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  // The prefix and a number.
  std::string make_numbered(const std::string& prefix);
  // The hint itself, if it is unused.
  std::string make_from_hint(const std::string& hint);
  // The same for every loop over this axis at this depth of nesting.
  const std::string& get_index_name(std::size_t depth, std::size_t axis);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, std::size_t> counts_;
  std::map<std::pair<std::size_t, std::size_t>, std::string> indices_;
};

class ExpressionPrinter {
 public:
  using GetName = std::function<std::string(ir::Value)>;

  ExpressionPrinter(Names& names, GetName get_name)
      : names_(names), get_name_(std::move(get_name)) {}

  // Lines go into the innermost open block. Closing one returns its text, in braces.
  void open_block() { scopes_.emplace_back(); }
  void add_line(std::string line) { scopes_.back().lines.push_back(std::move(line)); }
  std::string close_block(const std::vector<std::string>& results);

  void define(const ir::Atom* atom, std::string name) {
    scopes_.back().names[atom] = std::move(name);
  }
  std::string print(ir::Sym value);
  std::vector<std::string> print(std::span<const ir::Sym> values);
  std::string print_region(std::span<const ir::Sym> indices, std::span<const ir::Scalar> values,
                           std::span<const ir::Sym> trailing_integers = {});

 private:
  struct Scope {
    std::vector<std::string> lines;
    std::unordered_map<const void*, std::string> names;
    ir::IndexSet indices;
    bool is_region = false;
  };

  struct Text {
    std::string text;
    bool is_compound = false;  // needs parentheses as an operand

    [[nodiscard]] std::string operand() const { return is_compound ? "(" + text + ")" : text; }
  };

  [[nodiscard]] const std::string* find_name(const void* node) const;
  Scope& find_outermost_scope(const ir::IndexSet& indices, bool needs_region);
  std::vector<ir::Sym> sort_stably(std::vector<ir::Sym> values);
  Text print(const ir::Atom& atom);
  Text print_node(const ir::Atom& atom);
  Text format(const ir::Atom& atom);
  Text format(ir::Sym value);
  Text format_comparison(const ir::Atom& atom);
  Text print(ir::Scalar value);
  Text print_node(ir::Scalar value);
  Text format(ir::Scalar value);
  Text format_operation(ir::Scalar value);

  Names& names_;
  GetName get_name_;
  std::deque<Scope> scopes_;
};

}  // namespace lithe::text
