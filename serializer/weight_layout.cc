#include "serializer/weight_layout.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/base/error.h"
#include "serializer/segment.h"

namespace lithe {
namespace {

// A chunk costs about 150 bytes of tables and 5 microseconds of set-up: under 1% of this size.
constexpr std::size_t kMinUngroupedBytes = 32 << 10;

std::vector<const HostTensor*> collect_tensors(const Executable& executable) {
  std::vector<const HostTensor*> tensors;
  tensors.reserve(executable.constants.size());
  for (const HostTensor& constant : executable.constants) tensors.push_back(&constant);
  for (const OperatorSite& site : executable.operator_sites) {
    for (const auto& [name, value] : site.attributes) {
      if (const auto* tensor = std::get_if<HostTensor>(&value)) tensors.push_back(tensor);
    }
  }
  std::erase_if(tensors, [](const HostTensor* tensor) {
    if (tensor->dtype == DType::kString) return true;
    const auto expected_bytes =
        static_cast<std::size_t>(compute_size_bytes(tensor->dtype, tensor->shape));
    if (tensor->data.view.size() != expected_bytes) {
      fail("a constant has {} bytes, expected {} for its shape", tensor->data.view.size(),
           expected_bytes);
    }
    return expected_bytes == 0;
  });
  return tensors;
}

// Maps each tensor to the first one with equal bytes.
class Deduplicator {
 public:
  const HostTensor* find_or_add(const HostTensor* tensor) {
    const std::span<const std::byte> bytes = tensor->data.view;
    std::vector<const HostTensor*>& candidates = by_hash_[xxh3(bytes)];
    for (const HostTensor* candidate : candidates) {
      const std::span<const std::byte> other = candidate->data.view;
      if (other.size() == bytes.size() &&
          std::memcmp(other.data(), bytes.data(), bytes.size()) == 0) {
        return candidate;
      }
    }
    candidates.push_back(tensor);
    return tensor;
  }

 private:
  std::unordered_map<std::uint64_t, std::vector<const HostTensor*>> by_hash_;
};

Bytes concatenate(std::span<const HostTensor* const> tensors) {
  auto buffer = std::make_shared<std::vector<std::byte>>();
  for (const HostTensor* tensor : tensors) {
    buffer->append_range(tensor->data.view);
    buffer->resize(round_up_to_alignment(buffer->size()));
  }
  return {buffer, *buffer};
}

}  // namespace

WeightLayout lay_out_weights(const Executable& executable) {
  WeightLayout layout;
  std::uint64_t end = 0;
  const auto add_group = [&](std::span<const HostTensor* const> tensors) {
    for (const HostTensor* tensor : tensors) {
      layout.offsets[tensor] = end;
      end += round_up_to_alignment(tensor->data.view.size());
    }
    layout.groups.push_back({tensors.size() == 1 ? tensors[0]->data : concatenate(tensors),
                             static_cast<std::size_t>(get_byte_width(tensors[0]->dtype))});
  };

  Deduplicator deduplicator;
  std::vector<std::pair<const HostTensor*, const HostTensor*>> duplicates;
  std::map<DType, std::vector<const HostTensor*>> small;
  for (const HostTensor* tensor : collect_tensors(executable)) {
    if (const HostTensor* original = deduplicator.find_or_add(tensor); original != tensor) {
      duplicates.emplace_back(tensor, original);
    } else if (tensor->data.view.size() < kMinUngroupedBytes) {
      small[tensor->dtype].push_back(tensor);
    } else {
      add_group({&tensor, 1});
    }
  }
  for (const auto& [dtype, tensors] : small) add_group(tensors);
  for (const auto& [duplicate, original] : duplicates)
    layout.offsets[duplicate] = layout.offsets.at(original);
  return layout;
}

}  // namespace lithe
