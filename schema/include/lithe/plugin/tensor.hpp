// Part of <lithe/plugin.hpp>: element types and tensors.
#pragma once

#include <lithe/plugin.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace lithe::plugin {

using String = const LitheString*;

inline std::string_view text_of(String string) {
  return string == nullptr ? std::string_view() : std::string_view(string->text, string->length);
}

// The element type of a tensor whose dtype is not fixed.
struct Any {};

template <class T>
constexpr std::int32_t dtype_of() {
  using std::is_same_v;
  if constexpr (is_same_v<T, float>)
    return LITHE_FLOAT32;
  else if constexpr (is_same_v<T, double>)
    return LITHE_FLOAT64;
  else if constexpr (is_same_v<T, std::int8_t>)
    return LITHE_INT8;
  else if constexpr (is_same_v<T, std::int16_t>)
    return LITHE_INT16;
  else if constexpr (is_same_v<T, std::int32_t>)
    return LITHE_INT32;
  else if constexpr (is_same_v<T, std::int64_t>)
    return LITHE_INT64;
  else if constexpr (is_same_v<T, std::uint8_t>)
    return LITHE_UINT8;
  else if constexpr (is_same_v<T, std::uint16_t>)
    return LITHE_UINT16;
  else if constexpr (is_same_v<T, std::uint32_t>)
    return LITHE_UINT32;
  else if constexpr (is_same_v<T, std::uint64_t>)
    return LITHE_UINT64;
  else if constexpr (is_same_v<T, bool>)
    return LITHE_BOOL;
  else if constexpr (is_same_v<T, String>)
    return LITHE_STRING;
  else
    static_assert(sizeof(T) == 0, "not an element type: use In<Any> and data()");
}

inline std::string dtype_name(std::int32_t dtype) {
  constexpr std::array kNames{"",       "float32", "uint8",  "int8", "uint16",  "int16",
                              "int32",  "int64",   "string", "bool", "float16", "float64",
                              "uint32", "uint64",  "",       "",     "bfloat16"};
  const bool has_name = dtype > 0 && dtype < std::ssize(kNames);
  return has_name ? kNames[dtype] : "of ONNX type " + std::to_string(dtype);
}

namespace detail {

[[noreturn]] inline void fail(const std::string& message) { throw std::invalid_argument(message); }

[[noreturn]] inline void fail_dtype(const char* role, std::size_t index, std::int32_t actual,
                                    std::int32_t expected) {
  fail(role + (" " + std::to_string(index)) + " is " + dtype_name(actual) + ", expected " +
       dtype_name(expected));
}

template <class T>
void check_dtype(const char* role, std::size_t index, std::int32_t actual) {
  if constexpr (!std::is_same_v<T, Any>) {
    if (actual != dtype_of<T>()) fail_dtype(role, index, actual, dtype_of<T>());
  }
}

// The host has recorded the actual cause, and reports it instead of this message.
template <class T>
T* check_host_result(T* pointer) {
  if (pointer == nullptr) fail("a host function failed");
  return pointer;
}

}  // namespace detail

// Calls `visit(T())` with the T in `Types` that matches `dtype`.
template <class... Types, class Visitor>
void dispatch(std::int32_t dtype, Visitor visit) {
  if (!((dtype == dtype_of<Types>() && (visit(Types()), true)) || ...)) {
    std::string choices;
    ((choices += (choices.empty() ? "" : ", ") + dtype_name(dtype_of<Types>())), ...);
    detail::fail("tensor dtype is " + dtype_name(dtype) + ", expected one of " + choices);
  }
}

// A tensor, as a range of its elements.
template <class T>
class TensorRange {
 public:
  explicit TensorRange(const LitheTensor* tensor) : tensor_(tensor) {}

  [[nodiscard]] std::int32_t dtype() const { return tensor_->dtype; }
  [[nodiscard]] std::span<const std::int64_t> shape() const {
    return {tensor_->shape, tensor_->rank};
  }
  [[nodiscard]] std::int64_t size() const { return tensor_->count; }
  [[nodiscard]] T* data() const { return static_cast<T*>(tensor_->data); }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }
  T& operator[](std::int64_t index) const { return data()[index]; }

  // Reinterprets the elements as U, without a check.
  template <class U>
  [[nodiscard]] auto as() const {
    return TensorRange<std::conditional_t<std::is_const_v<T>, const U, U>>(tensor_);
  }

 private:
  const LitheTensor* tensor_;
};

// As a parameter of `run`, the next input. `std::optional<In<T>>` is an optional input.
template <class T = Any>
using In = TensorRange<const T>;

}  // namespace lithe::plugin
