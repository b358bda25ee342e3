// Reads the wire format directly: loading protobuf would add to every command's startup time.
#include "tools/cli/tensors/onnx_tensor.h"

#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "core/base/error.h"

namespace lithe {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// The field numbers of onnx.proto.
enum class Field : protozero::pbf_tag_type {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
};

struct Message {
  std::vector<std::uint64_t> dims;
  std::vector<std::uint64_t> data_type;
  std::vector<std::uint64_t> integers;
  std::vector<std::string> strings;
  std::string bytes;  // raw data, floats or doubles: all three are little-endian elements
};

[[noreturn]] void fail_unknown_format() {
  fail("the file is neither a NumPy .npy file nor an ONNX tensor");
}

// A repeated field may be packed or unpacked.
void append_integers(pbf_reader& reader, std::vector<std::uint64_t>& values) {
  if (reader.wire_type() == pbf_wire_type::varint) return values.push_back(reader.get_uint64());
  if (reader.wire_type() != pbf_wire_type::length_delimited) fail_unknown_format();
  for (const std::uint64_t value : reader.get_packed_uint64()) values.push_back(value);
}

void append_bytes(pbf_reader& reader, std::string& bytes) {
  const auto append = [&](auto value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  if (reader.wire_type() == pbf_wire_type::fixed32) return append(reader.get_fixed32());
  if (reader.wire_type() == pbf_wire_type::fixed64) return append(reader.get_fixed64());
  if (reader.wire_type() != pbf_wire_type::length_delimited) fail_unknown_format();
  const protozero::data_view view = reader.get_view();
  bytes.append(view.data(), view.size());
}

Message parse_message(pbf_reader reader) try {
  Message message;
  while (reader.next()) {
    switch (static_cast<Field>(reader.tag())) {
      case Field::kDims:
        append_integers(reader, message.dims);
        break;
      case Field::kDataType:
        append_integers(reader, message.data_type);
        break;
      case Field::kInt32Data:
      case Field::kInt64Data:
      case Field::kUint64Data:
        append_integers(reader, message.integers);
        break;
      case Field::kFloatData:
      case Field::kDoubleData:
      case Field::kRawData:
        append_bytes(reader, message.bytes);
        break;
      case Field::kStringData:
        append_bytes(reader, message.strings.emplace_back());
        break;
      case Field::kExternalData:
        fail("the tensor has external data; save it with inline data");
      default:
        reader.skip();
    }
  }
  return message;
} catch (const protozero::exception&) {
  fail_unknown_format();
}

}  // namespace

HostTensor parse_onnx_tensor(std::span<const std::byte> contents) {
  Message message =
      parse_message({reinterpret_cast<const char*>(contents.data()), contents.size()});
  if (message.data_type.size() != 1 || message.dims.size() > kMaxRank) fail_unknown_format();
  const std::optional<DType> dtype = find_dtype_by_code(message.data_type[0]);
  if (!dtype) fail("ONNX element type {} is not supported", message.data_type[0]);
  HostTensor tensor{*dtype, {message.dims.begin(), message.dims.end()}};
  const auto count = static_cast<std::size_t>(count_elements(tensor.shape));
  if (*dtype == DType::kString) {
    if (message.strings.size() != count) {
      fail("the string count is {}, expected {} for the shape", message.strings.size(), count);
    }
    tensor.strings = std::move(message.strings);
    return tensor;
  }

  // Each integer contains one element's bits or, for a sub-byte dtype, one packed byte.
  for (const std::uint64_t& value : message.integers) {
    message.bytes.append(reinterpret_cast<const char*>(&value), get_byte_width(*dtype));
  }
  const int bits = get_info(*dtype).bits;
  const std::size_t elements_per_byte = bits < 8 ? 8 / bits : 1;
  const auto unpacked_bytes = static_cast<std::size_t>(compute_size_bytes(*dtype, tensor.shape));
  const std::size_t expected_bytes = (unpacked_bytes + elements_per_byte - 1) / elements_per_byte;
  if (message.bytes.size() != expected_bytes) {
    fail("the tensor has {} bytes of data, expected {} for its shape", message.bytes.size(),
         expected_bytes);
  }
  const Allocation data = allocate(unpacked_bytes);
  if (elements_per_byte == 1) std::memcpy(data.view.data(), message.bytes.data(), expected_bytes);
  for (std::size_t i = 0; elements_per_byte != 1 && i < count; ++i) {
    data.view[i] = (static_cast<std::byte>(message.bytes[i / elements_per_byte]) >>
                    (i % elements_per_byte * bits)) &
                   static_cast<std::byte>((1 << bits) - 1);
  }
  tensor.data = data.share();
  return tensor;
}

}  // namespace lithe
