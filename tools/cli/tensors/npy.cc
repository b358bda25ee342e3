#include "tools/cli/tensors/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "core/base/error.h"

namespace lithe {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct NumpyType {
  DType dtype;
  std::string_view code;
};

constexpr auto kNumpyTypes = std::to_array<NumpyType>({{DType::kBool, "b1"},
                                                       {DType::kI8, "i1"},
                                                       {DType::kI16, "i2"},
                                                       {DType::kI32, "i4"},
                                                       {DType::kI64, "i8"},
                                                       {DType::kU8, "u1"},
                                                       {DType::kU16, "u2"},
                                                       {DType::kU32, "u4"},
                                                       {DType::kU64, "u8"},
                                                       {DType::kF16, "f2"},
                                                       {DType::kF32, "f4"},
                                                       {DType::kF64, "f8"}});

std::string get_numpy_code(DType dtype) {
  const auto* row = std::ranges::find(kNumpyTypes, dtype, &NumpyType::dtype);
  return row != kNumpyTypes.end() ? std::string(row->code)
                                  : fmt::format("V{}", get_byte_width(dtype));
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string_view trim_left(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\n")));
}

// The header is a Python dictionary with three known keys. Returns the text from a value onwards.
std::string_view find_header_value(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail("the header has no key '{}'", key);
  return trim_left(header.substr(colon + 1));
}

std::int64_t consume_integer(std::string_view& text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || value < 0 || value > kMaxExtent)
    fail("the header has an invalid size");
  text.remove_prefix(end - text.data());
  return value;
}

std::vector<std::int64_t> parse_extents(std::string_view text) {
  if (!text.starts_with('(')) fail("the header's shape is not a tuple");
  std::vector<std::int64_t> shape;
  for (text = trim_left(text.substr(1)); !text.starts_with(')');) {
    if (shape.size() == kMaxRank) fail("the array has more than {} dimensions", kMaxRank);
    shape.push_back(consume_integer(text));
    text = text.substr(std::min(text.size(), text.find_first_not_of("L, ")));  // L: from Python 2
  }
  return shape;
}

struct ElementFormat {
  DType dtype;
  char kind;
  std::int64_t width_bytes;
  std::int64_t swapped_bytes;  // the size of the groups of bytes to reverse
};

ElementFormat parse_element_format(std::string_view text, std::optional<DType> expected) {
  if (text.size() < 4 || (text[0] != '\'' && text[0] != '"')) {
    fail("the array has a structured dtype, expected a plain dtype");
  }
  const std::string_view code = text.substr(2, text.find(text[0], 2) - 2);
  if (code.starts_with('O'))
    fail("the array contains pickled Python objects; save strings with dtype=str");
  const char kind = text[2];
  std::string_view digits = text.substr(3);
  const std::int64_t size = consume_integer(digits);
  const bool swapped = text[1] == '>';
  if (kind == 'S') return {DType::kString, kind, size, 1};
  if (kind == 'U') return {DType::kString, kind, size * 4, swapped ? 4 : 1};
  const auto* row = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
  if (row != kNumpyTypes.end()) return {row->dtype, kind, size, swapped ? size : 1};
  // ml_dtypes calls its float8_e5m2 "f1".
  if (expected && *expected != DType::kString &&
      get_numpy_code(*expected) == (code == "f1" ? "V1" : code)) {
    return {*expected, kind, size, swapped ? size : 1};
  }
  fail("the dtype is '{}', expected {}", code,
       expected ? get_name(*expected) : "a supported dtype");
}

Bytes to_row_major(const Bytes& data, std::span<const std::int64_t> shape, std::int64_t width) {
  const Allocation result = allocate(data.view.size());
  std::vector<std::int64_t> strides(shape.size(), width);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  std::vector<std::int64_t> index(shape.size());
  std::int64_t source_offset = 0;
  for (std::size_t offset = 0; offset < result.view.size(); offset += width) {
    std::memcpy(&result.view[offset], &data.view[source_offset], width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      source_offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      source_offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result.share();
}

Bytes swap_byte_order(const Bytes& data, std::int64_t group_bytes) {
  const Allocation result = allocate(data.view.size());
  for (std::size_t offset = 0; offset < data.view.size(); offset += group_bytes) {
    std::ranges::reverse_copy(data.view.subspan(offset, group_bytes), &result.view[offset]);
  }
  return result.share();
}

// A path is the standard library's only converter between UTF-8 and UTF-32 that isn't deprecated.
using Transcoder = std::filesystem::path;

std::string parse_string(std::span<const std::byte> bytes, char kind) {
  std::string text(as_text(bytes));
  if (kind == 'U') {
    std::u32string utf32(bytes.size() / sizeof(char32_t), 0);
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(utf32.data()));
    try {
      text = Transcoder(utf32).native();
    } catch (const std::filesystem::filesystem_error&) {
      fail("the array contains a string that is not valid UTF-32");
    }
  }
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

template <class Text>
std::pair<std::size_t, Bytes> pad_strings(const std::vector<Text>& strings) {
  std::size_t length = 1;
  for (const Text& text : strings) length = std::max(length, text.size());
  auto padded = std::make_shared<Text>();
  for (const Text& text : strings) padded->append(text).append(length - text.size(), 0);
  return {length, {padded, std::as_bytes(std::span(*padded))}};
}

// Returns a NumPy type code and the data: UTF-32, or raw bytes if any string is not valid UTF-8.
std::pair<std::string, Bytes> format_strings(const std::vector<std::string>& strings) {
  std::vector<std::u32string> utf32;
  try {
    for (const std::string& text : strings) utf32.push_back(Transcoder(text).u32string());
  } catch (const std::filesystem::filesystem_error&) {
    const auto [length, data] = pad_strings(strings);
    return {fmt::format("S{}", length), data};
  }
  const auto [length, data] = pad_strings(utf32);
  return {fmt::format("U{}", length), data};
}

}  // namespace

bool is_npy(std::span<const std::byte> contents) { return as_text(contents).starts_with(kMagic); }

HostTensor parse_npy(const Bytes& contents, std::optional<DType> expected) {
  const std::string_view text = as_text(contents.view);
  if (!is_npy(contents.view)) fail("the file is not a NumPy .npy file");
  if (text.size() < 12) fail("the header is truncated");
  const int version = static_cast<unsigned char>(text[kMagic.size()]);
  if (version < 1 || version > 3) fail("the .npy version is {}, expected 1 to 3", version);
  const std::size_t start = version == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, &text[8], start - 8);
  if (length > text.size() - start) fail("the header is truncated");

  const std::string_view header = text.substr(start, length);
  const ElementFormat element = parse_element_format(find_header_value(header, "descr"), expected);
  HostTensor tensor{element.dtype, parse_extents(find_header_value(header, "shape"))};
  const std::int64_t count = count_elements(tensor.shape);
  Bytes data{contents.owner, contents.view.subspan(start + length)};
  std::size_t expected_bytes = 0;
  if (__builtin_mul_overflow(count, element.width_bytes, &expected_bytes) ||
      expected_bytes != data.view.size() || (expected_bytes == 0 && count > 1 << 20)) {
    fail("the array has {} bytes of data, but shape [{}] requires {} elements of {} bytes",
         data.view.size(), fmt::join(tensor.shape, ", "), count, element.width_bytes);
  }
  if (expected_bytes != 0 && find_header_value(header, "fortran_order").starts_with("True")) {
    data = to_row_major(data, tensor.shape, element.width_bytes);
  }
  if (element.swapped_bytes > 1) data = swap_byte_order(data, element.swapped_bytes);
  if (element.dtype != DType::kString) {
    const bool aligned = reinterpret_cast<std::uintptr_t>(data.view.data()) % kAlignmentBytes == 0;
    tensor.data = aligned ? data : copy_bytes(data.view);
    return tensor;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    tensor.strings.push_back(parse_string(
        data.view.subspan(i * element.width_bytes, element.width_bytes), element.kind));
  }
  return tensor;
}

NpyFile format_npy(const HostTensor& tensor) {
  const auto [code, data] = tensor.dtype == DType::kString
                                ? format_strings(tensor.strings)
                                : std::pair(get_numpy_code(tensor.dtype), tensor.data);
  std::string dictionary =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}", code,
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes, after ten bytes of prefix and a newline.
  dictionary.append(63 - (10 + dictionary.size()) % 64, ' ').push_back('\n');
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(dictionary.size()), static_cast<char>(dictionary.size() >> 8)};
  return {header + dictionary, data};
}

}  // namespace lithe
