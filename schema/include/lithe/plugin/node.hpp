// Part of <lithe/plugin.hpp>: a node's attributes.
#pragma once

#include <lithe/plugin.h>

#include <lithe/plugin/tensor.hpp>
#include <utility>
#include <vector>

namespace lithe::plugin {

class Node {
 public:
  explicit Node(const LitheNode& node) : node_(node) {}

  [[nodiscard]] std::int64_t version() const { return node_.version; }
  [[nodiscard]] std::size_t output_count() const { return node_.output_count; }

  // Returns the attribute as a tensor that outlives the operator, or null if it is absent.
  [[nodiscard]] const LitheTensor* find(std::string_view name) const {
    for (const LitheAttribute* attribute : std::span(node_.attributes, node_.attribute_count)) {
      if (attribute->name == name) return attribute->value;
    }
    return nullptr;
  }

  // T is int64_t, float, std::string, or a std::vector of one of them.
  template <class T>
  [[nodiscard]] T get(std::string_view name) const {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      const std::vector<T> list = get<std::vector<T>>(name);
      if (list.size() != 1)
        fail(name, "has " + std::to_string(list.size()) + " values, expected 1");
      return list.front();
    } else {
      using Item = typename T::value_type;
      using Element = std::conditional_t<std::is_arithmetic_v<Item>, Item, String>;
      if (find(name) == nullptr) fail(name, "is missing");
      const In<Element> elements(find(name));
      if (elements.size() != 0 && elements.dtype() != dtype_of<Element>()) {
        fail(name, "is " + dtype_name(elements.dtype()) + ", expected " +
                       dtype_name(dtype_of<Element>()));
      }
      T list;
      for (const Element element : elements) {
        if constexpr (std::is_arithmetic_v<Item>) {
          list.push_back(element);
        } else {
          list.emplace_back(text_of(element));
        }
      }
      return list;
    }
  }
  template <class T>
  [[nodiscard]] T get(std::string_view name, T fallback) const {
    return find(name) != nullptr ? get<T>(name) : std::move(fallback);
  }
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return get<std::int64_t>(name, fallback ? 1 : 0) != 0;
  }

 private:
  [[noreturn]] static void fail(std::string_view name, const std::string& reason) {
    detail::fail("attribute '" + std::string(name) + "' " + reason);
  }

  const LitheNode& node_;
};

}  // namespace lithe::plugin
