#include "core/compiler/text/literals.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/compiler/ir/fold.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

// Longer tensors print as hexadecimal bytes, which is shorter and much faster.
constexpr std::int64_t kMaxListedElements = 64;

template <class T>
std::optional<T> convert(const Syntax& number) {
  T value{};
  const char* end = number.text.data() + number.text.size();
  const auto [stop, error] = std::from_chars(number.text.data(), end, value);
  const bool is_valid = number.kind == Kind::kNumber && stop == end && error == std::errc();
  return is_valid ? std::optional(value) : std::nullopt;
}

bool is_integer_literal(const Syntax& number) {
  return number.kind == Kind::kNumber && number.text.find_first_of(".eEn") == std::string::npos;
}

template <class T>
T parse_real(const Syntax& number) {
  const std::optional<T> value = convert<T>(number);
  if (!value) fail_at(number, "expected a number that fits in float{}", 8 * sizeof(T));
  return *value;
}

// Never looks like an integer, so that its sign and its kind are preserved.
template <class T>
std::string print_real(T value) {
  std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Bytes parse_bytes(const Syntax& syntax, std::int64_t size_bytes) {
  const std::string& digits = parse_string(syntax);
  if (digits.size() % 2 != 0 || std::ssize(digits) / 2 != size_bytes) {
    fail_at(syntax, "digit count is {}, expected {} (two for each byte)", digits.size(),
            2 * size_bytes);
  }
  const Allocation memory = allocate(size_bytes);
  for (std::int64_t i = 0; i < size_bytes; ++i) {
    const char* pair = &digits[2 * i];
    std::uint8_t byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) {
      fail_at(syntax, "expected hexadecimal digits");
    }
    memory.view[i] = std::byte{byte};
  }
  return memory.share();
}

std::string print_bytes(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "bytes = \"";
  for (const std::byte byte : bytes) {
    text += kDigits[std::to_integer<unsigned>(byte) / 16];
    text += kDigits[std::to_integer<unsigned>(byte) % 16];
  }
  return text + '"';
}

std::string print_elements(const HostTensor& tensor) {
  std::vector<std::string> elements;
  elements.reserve(tensor.strings.size());
  for (const std::string& text : tensor.strings) elements.push_back(quote_string(text));
  const std::int64_t count = tensor.dtype == DType::kString ? 0 : count_elements(tensor.shape);
  if (count > kMaxListedElements) return print_bytes(tensor.data.view);
  for (std::int64_t i = 0; i < count; ++i) {
    elements.push_back(print_element(read_element(tensor, i)));
  }
  return fmt::to_string(fmt::join(elements, ", "));
}

template <class Parse>
auto parse_each(const Syntax& list, Parse parse) {
  std::vector<std::remove_cvref_t<decltype(parse(list))>> values;
  values.reserve(list.children.size());
  for (const Syntax& item : list.children) values.push_back(parse(item));
  return values;
}

std::string print_value(std::int64_t value) { return fmt::to_string(value); }
std::string print_value(float value) { return print_real(value); }
std::string print_value(const std::string& value) { return quote_string(value); }
std::string print_value(const HostTensor& value) { return print_tensor(value); }

template <class T>
std::string print_value(const std::vector<T>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const T& value : values) items.push_back(print_value(value));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

std::optional<DType> match_dtype(const Syntax& syntax) {
  return syntax.kind == Kind::kName ? find_dtype_by_name(syntax.text) : std::nullopt;
}

Item parse_number(const Syntax& number) {
  if (is_integer_literal(number)) return Sym(parse_integer(number));
  return Item(std::in_place_type<double>, parse_real<double>(number));
}

std::int64_t parse_integer(const Syntax& number) {
  const std::optional<std::int64_t> value = convert<std::int64_t>(number);
  if (!value) fail_at(number, "expected an integer that fits in int64");
  return *value;
}

const std::string& parse_string(const Syntax& string) {
  if (string.kind != Kind::kString) fail_at(string, "expected a string");
  return string.text;
}

Scalar parse_element(const Syntax& syntax, DType dtype) {
  if (dtype == DType::kString) return literal(dtype, 0);
  if (syntax.is_symbol("true") || syntax.is_symbol("false")) {
    return literal(dtype, syntax.text == "true" ? 1 : 0);
  }
  if (dtype == DType::kF64) return literal(dtype, parse_real<double>(syntax));
  if (is_float(dtype)) return literal(dtype, parse_real<float>(syntax));
  if (const auto large = convert<std::uint64_t>(syntax); large && dtype == DType::kU64) {
    return make_literal_from_bits(dtype, static_cast<std::int64_t>(*large));
  }
  const std::int64_t value = parse_integer(syntax);
  if (!Range{value, value}.within(get_range(dtype))) {
    fail_at(syntax, "{} does not fit in {}", value, get_name(dtype));
  }
  return integer(value, dtype);
}

std::string print_element(Scalar literal) {
  const DType dtype = literal.dtype();
  if (dtype == DType::kBool) return literal->bits != 0 ? "true" : "false";
  if (dtype == DType::kF64) return print_real(*literal.number());
  if (is_float(dtype)) return print_real(static_cast<float>(*literal.number()));
  return is_signed(dtype) ? fmt::to_string(static_cast<std::int64_t>(literal->bits))
                          : fmt::to_string(literal->bits);
}

bool is_tensor_literal(const Syntax& syntax) {
  return syntax.kind == Kind::kCall && syntax[0].kind == Kind::kIndex && match_dtype(syntax[0][0]);
}

HostTensor parse_tensor(const Syntax& syntax) {
  HostTensor tensor{.dtype = *match_dtype(syntax[0][0])};
  for (const Syntax& extent : syntax[0].rest()) tensor.shape.push_back(parse_integer(extent));
  const std::int64_t size =
      with_location(syntax, [&] { return compute_size_bytes(tensor.dtype, tensor.shape); });
  const std::span elements = syntax.rest();
  if (elements.size() == 1 && elements[0].kind == Kind::kBinding && elements[0].text == "bytes" &&
      tensor.dtype != DType::kString) {
    tensor.data = parse_bytes(elements[0][1], size);
    return tensor;
  }
  if (std::ssize(elements) != count_elements(tensor.shape)) {
    fail_at(syntax, "element count is {}, expected {} (from the shape)", elements.size(),
            count_elements(tensor.shape));
  }
  if (tensor.dtype == DType::kString) {
    for (const Syntax& element : elements) tensor.strings.push_back(parse_string(element));
    return tensor;
  }
  const Allocation memory = allocate(size);
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    write_element(parse_element(elements[i], tensor.dtype), memory.view, i);
  }
  tensor.data = memory.share();
  return tensor;
}

std::string print_tensor(const HostTensor& tensor) {
  return fmt::format("{}[{}]({})", get_name(tensor.dtype), fmt::join(tensor.shape, ", "),
                     print_elements(tensor));
}

Attribute parse_attribute(const Syntax& syntax) {
  if (syntax.kind == Kind::kString || match_dtype(syntax)) return syntax.text;
  if (syntax.is_symbol("true") || syntax.is_symbol("false")) {
    return std::int64_t{syntax.text == "true" ? 1 : 0};
  }
  if (is_integer_literal(syntax)) return parse_integer(syntax);
  if (syntax.kind == Kind::kNumber) return parse_real<float>(syntax);
  if (is_tensor_literal(syntax)) return parse_tensor(syntax);
  if (syntax.kind != Kind::kList) {
    fail_at(syntax, "an attribute must be a number, a string, a dtype, a list or a literal tensor");
  }
  if (std::ranges::all_of(syntax.children, is_integer_literal))
    return parse_each(syntax, parse_integer);
  if (syntax[0].kind == Kind::kString) return parse_each(syntax, parse_string);
  return parse_each(syntax, parse_real<float>);
}

std::string print_attribute(const Attribute& attribute) {
  return std::visit([](const auto& value) { return print_value(value); }, attribute);
}

}  // namespace lithe::text
