// Which object registers are in use at one point of a function.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/base/bytecode.h"

namespace lithe::emit {

// A register has a count of the values in it, which for an arena is many. When the last one is
// killed the register is stale: it holds its object until it is released or overwritten.
class Registers {
 public:
  // Prefers the register that went stale last, which saves releasing it.
  std::uint32_t acquire(std::size_t values = 1) {
    Words& pool = stale_.empty() ? empty_ : stale_;
    if (pool.empty()) {
      pool.push_back(counts_.size());
      counts_.push_back(0);
    }
    const std::uint32_t reg = pool.back();
    pool.pop_back();
    counts_[reg] = values;
    return reg;
  }

  void drop(std::uint32_t reg) {
    if (--counts_[reg] == 0) stale_.push_back(reg);
  }

  // Acquires `reg` for one value, whatever it contained.
  void claim(std::uint32_t reg) {
    std::erase(stale_, reg);
    std::erase(empty_, reg);
    counts_[reg] = 1;
  }

  [[nodiscard]] bool is_stale(std::uint32_t reg) const {
    return std::ranges::find(stale_, reg) != stale_.end();
  }

  // The stale registers, which the caller must release.
  Words take_stale() {
    empty_.insert(empty_.end(), stale_.begin(), stale_.end());
    return std::exchange(stale_, {});
  }

  [[nodiscard]] std::uint32_t size() const { return counts_.size(); }

 private:
  std::vector<std::size_t> counts_;
  Words stale_;
  Words empty_;
};

}  // namespace lithe::emit
