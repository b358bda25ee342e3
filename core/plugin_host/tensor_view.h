// A HostTensor as the LitheTensor that plugins and kernels read.
#pragma once

#include <lithe/plugin.h>

#include <utility>
#include <vector>

#include "core/base/tensor.h"

namespace lithe {

class TensorView {
 public:
  explicit TensorView(HostTensor tensor) : tensor_(std::move(tensor)) {
    strings_.reserve(tensor_.strings.size());
    for (const std::string& text : tensor_.strings) {
      elements_.push_back(&strings_.emplace_back(LitheString{text.size(), text.c_str()}));
    }
    const bool is_string = tensor_.dtype == DType::kString;
    view_ = {.size = sizeof view_,
             .dtype = static_cast<std::int32_t>(tensor_.dtype),
             .rank = static_cast<std::uint32_t>(tensor_.shape.size()),
             .shape = tensor_.shape.data(),
             .count = count_elements(tensor_.shape),
             .data = is_string ? static_cast<void*>(elements_.data())
                               : const_cast<std::byte*>(tensor_.data.view.data())};
  }
  // Move-only: `view_` points into the vectors' buffers, which a move preserves and a copy does
  // not.
  TensorView(TensorView&&) = default;
  TensorView& operator=(TensorView&&) = default;

  [[nodiscard]] const LitheTensor& get() const { return view_; }

 private:
  HostTensor tensor_;
  std::vector<LitheString> strings_;
  std::vector<const LitheString*> elements_;
  LitheTensor view_{};
};

}  // namespace lithe
