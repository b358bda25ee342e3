#include "vm/signature.h"

#include <algorithm>
#include <type_traits>

#include "vm/type_text.h"

namespace lithe::vm {

template <class T>
const T* Signature::store(const T& value) {
  return std::pmr::polymorphic_allocator<>(&memory_).new_object<T>(value);
}

template <class Range, class Convert>
auto Signature::store_each(const Range& range, Convert convert) {
  using Item = decltype(convert(*range.begin()));
  Item* items = std::pmr::polymorphic_allocator<>(&memory_).allocate_object<Item>(range.size());
  std::ranges::transform(range, items, convert);
  return items;
}

LitheString Signature::store_text(std::string_view text) {
  auto* copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
  *std::ranges::copy(text, copy).out = '\0';
  return {text.size(), copy};
}

LitheType Signature::convert(const ValueType& type) {
  static_assert(static_cast<int>(ValueType::Kind::kClosure) == LITHE_CLOSURE);
  return {
      .size = sizeof(LitheType),
      .kind = static_cast<LitheTypeKind>(type.kind),
      .text = store_text(to_text(type, data_types_)),
      .dtype = static_cast<std::int32_t>(type.dtype),
      .rank = type.any_rank ? -1 : static_cast<std::int32_t>(type.shape.size()),
      .extents = store_each(type.shape, [](const Dimension& d) { return d.extent.value_or(-1); }),
      .dimension_names =
          store_each(type.shape, [&](const Dimension& d) { return store_text(d.name); }),
      .child_count = type.children.size(),
      .children = convert(type.children)};
}

const LitheType* const* Signature::convert(std::span<const ValueType> types) {
  return store_each(types, [&](const ValueType& type) {
    const bool is_data = type.kind == ValueType::Kind::kData;
    return is_data ? &converted_data_types_[type.data_type] : store(convert(type));
  });
}

const LithePort* const* Signature::convert(std::span<const Port> ports) {
  return store_each(ports, [&](const Port& port) {
    return store(LithePort{sizeof(LithePort), store_text(port.name), *convert({&port.type, 1})});
  });
}

Signature::Signature(const Executable& executable, std::string_view signer, int threads)
    : data_types_(executable.data_types), converted_data_types_(data_types_.size(), &memory_) {
  for (std::size_t i = 0; i < data_types_.size(); ++i) {
    const auto& [name, constructors] = data_types_[i];
    converted_data_types_[i] = {
        .size = sizeof(LitheType),
        .kind = LITHE_DATA,
        .text = store_text(name),
        .constructor_count = constructors.size(),
        .constructors = store_each(constructors, [&](const Constructor& constructor) {
          return store(LitheConstructor{sizeof(LitheConstructor), store_text(constructor.name),
                                        constructor.fields.size(), convert(constructor.fields)});
        })};
  }
  const auto convert_entry = [&](const Entry& entry) {
    return store(LitheEntry{sizeof(LitheEntry), store_text(entry.name), entry.inputs.size(),
                            convert(entry.inputs), entry.outputs.size(), convert(entry.outputs)});
  };
  const auto& metadata = executable.metadata;
  const auto& libraries = executable.kernel_libraries;
  info_ = {.size = sizeof info_,
           .entry_count = executable.entries.size(),
           .entries = store_each(executable.entries, convert_entry),
           .metadata_count = metadata.size(),
           .metadata_keys =
               store_each(metadata, [&](const auto& pair) { return store_text(pair.first); }),
           .metadata_values =
               store_each(metadata, [&](const auto& pair) { return store_text(pair.second); }),
           .target = store_text(libraries.empty() ? "" : libraries.front().target).text,
           .threads = threads,
           .signer = store_text(signer).text};
}

}  // namespace lithe::vm
