// Bounds the cancellation latency of an operator's loops.
#pragma once

#include <algorithm>
#include <cstdint>
#include <lithe/plugin.hpp>

namespace lithe::standard {

// Counts steps of work, and calls Call::poll, which throws if the run was stopped, after every
// kStepsPerPoll of them. A step should take 0.1 to 200 ns: a poll (about 40 ns) then adds at most
// 2.5%, and polls are at most 3 ms apart. Each thread needs its own Poller.
class Poller {
 public:
  static constexpr std::int64_t kStepsPerPoll = 16'384;

  explicit Poller(plugin::Call call) : call_(call) {}

  void add_work(std::int64_t step_count) {
    remaining_steps_ -= step_count;
    if (remaining_steps_ <= 0) [[unlikely]] {
      remaining_steps_ = kStepsPerPoll;
      call_.poll();
    }
  }

  // Accounts for one pass over a string of `size_bytes`.
  void add_string_work(std::size_t size_bytes) {
    add_work(1 + static_cast<std::int64_t>(size_bytes / 8));
  }

  // Calls `body(begin, end)` on consecutive blocks of [0, count). kItemsPerStep items are one step.
  template <std::int64_t kItemsPerStep = 1, class Body>
  [[gnu::always_inline]] void for_each_block(std::int64_t count, const Body& body) {
    for (std::int64_t begin = 0; begin < count;) {
      const std::int64_t end = std::min(count, begin + kStepsPerPoll * kItemsPerStep);
      body(begin, end);
      add_work((end - begin) / kItemsPerStep + 1);
      begin = end;
    }
  }

  // Calls `body(index)` for each index in [0, count). Each call is one step.
  template <class Body>
  [[gnu::always_inline]] void for_each_index(std::int64_t count, const Body& body) {
    for_each_block(count, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t index = begin; index < end; ++index) body(index);
    });
  }

  template <class T>
  void fill(T* data, std::int64_t count, const T& value) {
    for_each_block(count, [&](std::int64_t begin, std::int64_t end) {
      std::fill(data + begin, data + end, value);
    });
  }

 private:
  plugin::Call call_;
  std::int64_t remaining_steps_ = kStepsPerPoll;
};

}  // namespace lithe::standard
