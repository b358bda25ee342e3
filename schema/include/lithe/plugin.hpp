// Operators as typed C++20 classes, over the C ABI of <lithe/plugin.h>:
//
//   struct Scale {
//     explicit Scale(const Node& node) : factor(node.get("factor", 1.0F)) {}  // optional
//     void shape(Shapes& shapes) const { shapes.output(LITHE_FLOAT32, shapes.input(0)); }
//     void run(In<float> x, Out<float> y) const { ... }
//     float factor;
//   };
//   LITHE_PLUGIN("my plugin", define<Scale>("com.example", "Scale"))
//
// The parameters of `run` declare the operator's inputs, which are checked before `shape` is
// called. Report an error by throwing: no exception propagates into the host.
#pragma once

#include <lithe/plugin.h>

#include <algorithm>
#include <cstdio>
#include <lithe/plugin/call.hpp>
#include <lithe/plugin/node.hpp>
#include <lithe/plugin/shapes.hpp>
#include <tuple>

namespace lithe::plugin {

namespace detail {

struct Cursor {
  std::size_t input = 0;
  std::size_t output = 0;
};

// Checks the input types of one kind of `run` parameter, and binds it to a call.
template <class T>
struct Parameter;

template <class T>
struct Parameter<TensorRange<const T>> {
  static void check(const Shapes& shapes, Cursor& cursor) {
    check_dtype<T>("input", cursor.input, shapes.raw_input(cursor.input).dtype);
    ++cursor.input;
  }
  static In<T> bind(LitheCall& call, Cursor& cursor) { return In<T>(call.inputs[cursor.input++]); }
};

template <class Input>
struct Parameter<std::optional<Input>> {
  static void check(const Shapes& shapes, Cursor& cursor) {
    if (shapes.has_input(cursor.input)) return Parameter<Input>::check(shapes, cursor);
    ++cursor.input;
  }
  static std::optional<Input> bind(LitheCall& call, Cursor& cursor) {
    const std::size_t index = cursor.input++;
    if (index >= call.input_count || call.inputs[index] == nullptr) return std::nullopt;
    return Input(call.inputs[index]);
  }
};

template <class T>
struct Parameter<Variadic<T>> {
  static void check(const Shapes& shapes, Cursor& cursor) {
    while (cursor.input < shapes.input_count()) Parameter<In<T>>::check(shapes, cursor);
  }
  static Variadic<T> bind(LitheCall& call, Cursor& cursor) {
    const std::span inputs(call.inputs, call.input_count);
    return Variadic<T>(inputs.subspan(std::min(cursor.input, inputs.size())));
  }
};

template <class T>
struct Parameter<Out<T>> {
  static void check(const Shapes& /*shapes*/, Cursor& /*at*/) {}
  static Out<T> bind(LitheCall& call, Cursor& cursor) {
    return Call(call).output<T>(cursor.output++);
  }
};

template <>
struct Parameter<Call> {
  static void check(const Shapes& /*shapes*/, Cursor& /*at*/) {}
  static Call bind(LitheCall& call, Cursor& /*at*/) { return Call(call); }
};

template <class Run>
struct Signature;

template <class Base, class... Parameters>
struct Signature<void (Base::*)(Parameters...) const> {
  static void check(const Shapes& shapes) {
    Cursor cursor;
    (Parameter<std::remove_cvref_t<Parameters>>::check(shapes, cursor), ...);
    if (shapes.input_count() > cursor.input) {
      fail("input count is " + std::to_string(shapes.input_count()) + ", expected at most " +
           std::to_string(cursor.input));
    }
  }

  static void run(const Base& op, LitheCall& call) {
    [[maybe_unused]] Cursor cursor;
    // A braced initializer list is evaluated from left to right.
    std::tuple<std::remove_cvref_t<Parameters>...> arguments{
        Parameter<std::remove_cvref_t<Parameters>>::bind(call, cursor)...};
    std::apply([&](auto&... item) { op.run(item...); }, arguments);
  }
};

// Hidden, since the loader never unloads a library with a visible static in an inline function.
[[gnu::visibility("hidden")]] inline const char* store_message(const char* text) {
  thread_local std::array<char, 1024> message;
  std::snprintf(message.data(), message.size(), "%s", text);
  return message.data();
}

template <class Body>
const char* catch_all(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return store_message(error.what());
  } catch (...) {
    return "the operator threw an exception that is not a std::exception";
  }
}

}  // namespace detail

// `last_version` is 0 for no limit.
template <class Op>
constexpr LitheOperator define(const char* domain, const char* name, std::int64_t first_version = 1,
                               std::int64_t last_version = 0) {
  using Signature = detail::Signature<decltype(&Op::run)>;
  return {
      sizeof(LitheOperator),
      domain,
      name,
      first_version,
      last_version,
      [](const void* state, LitheShapes* host) {
        return detail::catch_all([&] {
          Shapes shapes(*host);
          Signature::check(shapes);
          static_cast<const Op*>(state)->shape(shapes);
        });
      },
      [](const void* state, LitheCall* call) {
        return detail::catch_all([&] { Signature::run(*static_cast<const Op*>(state), *call); });
      },
      [](const LitheNode* node, void** state) {
        return detail::catch_all([&] {
          if constexpr (std::is_constructible_v<Op, const Node&>) {
            *state = new Op(Node(*node));
          } else {
            *state = new Op();
          }
        });
      },
      [](void* state) { delete static_cast<Op*>(state); }};
}

}  // namespace lithe::plugin

// Defines the plugin's query function, from its name and a `define` for each operator.
#define LITHE_PLUGIN(name, ...)                                                               \
  extern "C" [[gnu::visibility("default")]] const LithePlugin* lithe_plugin_query(uint64_t) { \
    static constexpr std::array kOperators{__VA_ARGS__};                                      \
    static constexpr auto kPointers =                                                         \
        std::apply([](const auto&... item) { return std::array{&item...}; }, kOperators);     \
    static constexpr LithePlugin kPlugin{                                                     \
        sizeof(LithePlugin), LITHE_PLUGIN_ABI_VERSION, name, 0, nullptr,                      \
        kPointers.size(),    kPointers.data()};                                               \
    return &kPlugin;                                                                          \
  }
