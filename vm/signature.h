// An executable's entries and metadata as the C API's structs.
#pragma once

#include <lithe/lithe.h>

#include <memory_resource>
#include <span>
#include <string_view>

#include "core/base/executable.h"

namespace lithe::vm {

class Signature {
 public:
  Signature(const Executable& executable, std::string_view signer, int threads);

  [[nodiscard]] const LitheModelInfo& info() const { return info_; }

 private:
  template <class T>
  const T* store(const T& value);
  template <class Range, class Convert>
  auto store_each(const Range& range, Convert convert);
  LitheString store_text(std::string_view text);

  LitheType convert(const ValueType& type);
  const LitheType* const* convert(std::span<const ValueType> types);
  const LithePort* const* convert(std::span<const Port> ports);

  std::pmr::monotonic_buffer_resource memory_;
  std::span<const DataType> data_types_;
  std::pmr::vector<LitheType> converted_data_types_;
  LitheModelInfo info_{};
};

}  // namespace lithe::vm
