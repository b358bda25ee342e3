// Part of <lithe/plugin.hpp>: the parameter types of `run` other than In.
#pragma once

#include <lithe/plugin.h>

#include <atomic>
#include <exception>
#include <initializer_list>
#include <lithe/plugin/tensor.hpp>

namespace lithe::plugin {

// All the remaining inputs.
template <class T = Any>
class Variadic {
 public:
  explicit Variadic(std::span<const LitheTensor* const> tensors) : tensors_(tensors) {}

  [[nodiscard]] std::size_t size() const { return tensors_.size(); }
  In<T> operator[](std::size_t index) const { return In<T>(tensors_[index]); }

 private:
  std::span<const LitheTensor* const> tensors_;
};

// The next output.
template <class T = Any>
class Out : public TensorRange<T> {
 public:
  Out(LitheCall& call, std::size_t index)
      : TensorRange<T>(call.outputs[index]), call_(&call), index_(index) {}

  // Allocates an output that has a data-dependent extent. `shape` is its full shape.
  void allocate(std::span<const std::int64_t> shape) const {
    if (shape.size() != this->shape().size()) {
      detail::fail("output " + std::to_string(index_) + ": allocated rank is " +
                   std::to_string(shape.size()) + ", expected " +
                   std::to_string(this->shape().size()));
    }
    detail::check_host_result(call_->allocate_output(call_, index_, shape.data()));
  }
  void allocate(std::initializer_list<std::int64_t> shape) const { allocate(std::span(shape)); }

 private:
  LitheCall* call_;
  std::size_t index_;
};

// Cost estimates for an entire parallel_for. If both are below about 200,000, it runs on one
// thread.
struct Work {
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::int64_t scratch_bytes = 0;  // for each thread
};

// The host's services. Except for `poll`, only the thread that called `run` may use them.
class Call {
 public:
  explicit Call(LitheCall& call) : call_(&call) {}

  // For an operator with a variable output count.
  template <class T = Any>
  [[nodiscard]] Out<T> output(std::size_t index) const {
    if (index >= call_->output_count) {
      detail::fail("output index is " + std::to_string(index) +
                   ", but the shape function declared " + std::to_string(call_->output_count) +
                   " outputs");
    }
    detail::check_dtype<T>("output", index, call_->outputs[index]->dtype);
    return {*call_, index};
  }

  // Returns uninitialized memory, which is freed when `run` returns.
  template <class T>
  [[nodiscard]] std::span<T> scratch(std::size_t count) const {
    static_assert(std::is_trivially_destructible_v<T>);
    constexpr std::size_t kWidth = sizeof(T);  // NOLINT(bugprone-sizeof-expression): String
    const std::size_t size_bytes = count > SIZE_MAX / kWidth ? SIZE_MAX : count * kWidth;
    return {static_cast<T*>(detail::check_host_result(call_->scratch(call_, size_bytes))), count};
  }

  [[nodiscard]] String string(std::string_view text) const {
    return detail::check_host_result(call_->make_string(call_, text.data(), text.size()));
  }

  // Throws if the host has stopped the run. Long loops should call it every few milliseconds, in
  // `run` or in the body of `parallel_for`.
  void poll() const {
    const LitheThreads& threads = *call_->threads;
    if (threads.size > offsetof(LitheThreads, poll) && threads.poll(&threads) != 0) {
      detail::fail("the host stopped the run");
    }
  }

  // Calls `body(begin, end, scratch)` on ranges that cover [0, count), from several threads.
  template <class Body>
  void parallel_for(std::int64_t count, const Work& work, const Body& body) const {
    struct Loop {
      const Body& body;
      mutable std::atomic_flag failed;
      mutable std::exception_ptr failure;
    };
    const LitheTask task = [](const void* closure, std::int64_t begin, std::int64_t end,
                              void* scratch) {
      const Loop& loop = *static_cast<const Loop*>(closure);
      try {
        loop.body(begin, end, scratch);
      } catch (...) {
        if (!loop.failed.test_and_set()) loop.failure = std::current_exception();
      }
      return 0;
    };
    const Loop loop{body, {}, {}};
    const LitheJob job{sizeof job, task, &loop, count, work.scratch_bytes, work.flops, work.bytes};
    if (call_->threads->parallel_for(call_->threads, &job) != 0)
      detail::fail("the host stopped the run");
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

 private:
  LitheCall* call_;
};

}  // namespace lithe::plugin
