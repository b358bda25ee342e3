// What happens around each statement of a block: which checks run, which arena is allocated, and
// which values are killed.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/compiler/emit/uses.h"
#include "core/compiler/ir/module.h"

namespace lithe::emit {

struct Arena {
  ir::Sym size_bytes;
  std::vector<std::pair<ir::Value, ir::Sym>> offsets_bytes;  // none when there is no arena
};

struct Step {
  // A check runs as soon as its symbols are defined, and so before any arena whose size it guards.
  std::vector<const ir::Check*> checks;
  Arena arena;
  // None in the last step, which represents the block's results.
  const ir::Statement* statement = nullptr;
  // The alias roots whose last use is this step.
  std::vector<ir::Value> killed;
};

struct Schedule {
  std::vector<ir::Value> unused;  // dead on entry
  std::vector<Step> steps;
};

// The block kills the values that it defines, and `owned_live_ins`.
Schedule schedule_block(const ir::Block& block, std::span<const ir::Value> owned_live_ins,
                        const Uses& uses);

}  // namespace lithe::emit
