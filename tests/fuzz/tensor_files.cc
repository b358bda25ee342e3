// The readers of .npy, .npz and ONNX's .pb, chosen by content as the command line does.

#include "tests/fuzz/target.h"
#include "tools/cli/tensors/elements.h"
#include "tools/cli/tensors/npy.h"
#include "tools/cli/tensors/npz.h"
#include "tools/cli/tensors/onnx_tensor.h"

namespace lithe {
namespace {

// Lets the sanitizer check that the tensor's data is as large as its shape implies.
void read_last_element(const HostTensor& tensor) {
  if (const std::int64_t count = count_elements(tensor.shape)) format_element(tensor, count - 1);
}

}  // namespace

void fuzz_one_input(std::span<const std::byte> input) {
  if (is_npy(input)) return read_last_element(parse_npy(copy_bytes(input), DType::kBF16));
  if (!is_npz(input)) return read_last_element(parse_onnx_tensor(input));
  for (const NpzMember& member : parse_npz(input)) {
    read_last_element(parse_npy(member.npy, std::nullopt));
  }
}

}  // namespace lithe
