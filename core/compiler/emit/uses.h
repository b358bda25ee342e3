// How a module uses each of its values, which decides where the value is kept and for how long.
#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::emit {

class Uses {
 public:
  explicit Uses(const ir::Module& module);

  // In order of first use.
  [[nodiscard]] std::span<const ir::Value> constants() const { return constants_; }
  // Whether anything but kernels uses the value, so that it must be an object of the VM. Otherwise
  // an offset in an arena is enough.
  [[nodiscard]] bool escapes(ir::Value value) const { return escaping_.contains(value); }
  // The value whose memory this one is: itself, unless it is a Reshape that doesn't escape.
  [[nodiscard]] ir::Value get_alias_root(ir::Value value) const;
  // The value's dimensions and elements that symbolic integers refer to.
  [[nodiscard]] std::span<const ir::Atom* const> get_used_symbols(ir::Value value) const;
  // The constants, stored or derived, whose symbols a function refers to.
  [[nodiscard]] std::span<const ir::Value> global_sources(const ir::Block& body) const {
    return global_sources_.at(&body);
  }
  // The alias roots that the statement's blocks read and don't define.
  [[nodiscard]] std::vector<ir::Value> get_captures(const ir::Statement& statement) const;
  // Those, and the alias roots of its operands.
  [[nodiscard]] std::vector<ir::Value> get_reads(const ir::Statement& statement) const;

 private:
  void record_uses(const ir::Block& block, std::vector<ir::Value>& global_sources);
  void record_use(ir::Value value);
  void record_escape(ir::Value value);
  void record_captures(const ir::Block& block);

  std::vector<ir::Value> constants_;
  std::unordered_set<ir::Value, ir::Hash> used_;
  std::unordered_set<ir::Value, ir::Hash> derived_;
  std::unordered_set<ir::Value, ir::Hash> escaping_;
  std::unordered_map<ir::Value, std::vector<const ir::Atom*>, ir::Hash> symbols_;
  std::unordered_map<const ir::Block*, std::vector<ir::Value>> captures_;
  std::unordered_map<const ir::Block*, std::vector<ir::Value>> global_sources_;
};

}  // namespace lithe::emit
