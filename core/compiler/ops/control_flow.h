// How the lowering of If reports a data-dependent rank and an ill-typed branch.
#pragma once

#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/compiler/ir/sym.h"

namespace lithe::ops {

// In the message of the check that replaces an ill-typed branch, this precedes the branch's error.
inline constexpr std::string_view kFailedBranchMessage =
    "the branch that the input selects failed to compile: ";

// The rank of a graph's result depends on `condition`. An enclosing If can recover by branching on
// `condition` itself. Otherwise it propagates as a compile error.
class RankConflict : public Error {
 public:
  RankConflict(const std::string& message, ir::Sym condition)
      : Error(message), condition(condition) {}

  ir::Sym condition;
};

}  // namespace lithe::ops
