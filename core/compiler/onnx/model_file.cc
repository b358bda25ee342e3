#include "core/compiler/onnx/model_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>
#include <limits>
#include <optional>

#include "core/base/error.h"
#include "core/base/source_file.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::importer {
namespace {

using TensorVisitor = std::function<void(onnx::TensorProto&)>;

void visit_tensors(onnx::GraphProto& graph, const TensorVisitor& visit);

void visit_tensors(onnx::SparseTensorProto& tensor, const TensorVisitor& visit) {
  visit(*tensor.mutable_values());
  visit(*tensor.mutable_indices());
}

void visit_tensors(onnx::AttributeProto& attribute, const TensorVisitor& visit) {
  if (attribute.has_t()) visit(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) visit_tensors(*attribute.mutable_sparse_tensor(), visit);
  if (attribute.has_g()) visit_tensors(*attribute.mutable_g(), visit);
  for (auto& tensor : *attribute.mutable_tensors()) visit(tensor);
  for (auto& tensor : *attribute.mutable_sparse_tensors()) visit_tensors(tensor, visit);
  for (auto& graph : *attribute.mutable_graphs()) visit_tensors(graph, visit);
}

void visit_tensors(onnx::NodeProto& node, const TensorVisitor& visit) {
  for (auto& attribute : *node.mutable_attribute()) visit_tensors(attribute, visit);
}

void visit_tensors(onnx::GraphProto& graph, const TensorVisitor& visit) {
  for (auto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& tensor : *graph.mutable_sparse_initializer()) visit_tensors(tensor, visit);
  for (auto& node : *graph.mutable_node()) visit_tensors(node, visit);
}

DType import_dtype(std::int32_t code) {
  if (const std::optional<DType> dtype = find_dtype_by_code(code)) return *dtype;
  if (code == onnx::TensorProto::COMPLEX64 || code == onnx::TensorProto::COMPLEX128) {
    fail("complex numbers are not supported");
  }
  fail("element type {} is not supported", code);
}

std::vector<std::int64_t> import_shape(const google::protobuf::RepeatedField<std::int64_t>& dims) {
  if (std::cmp_greater(dims.size(), kMaxRank)) {
    fail("the rank is {}, expected at most {}", dims.size(), kMaxRank);
  }
  for (const std::int64_t extent : dims) {
    if (extent < 0 || extent > kMaxExtent)
      fail("{} is not a valid size, expected 0 to {}", extent, kMaxExtent);
  }
  return {dims.begin(), dims.end()};
}

bool is_packed(DType dtype) { return dtype != DType::kBool && get_info(dtype).bits < 8; }

// The low `width` bytes of each number.
template <class Numbers>
Bytes copy_low_bytes(const Numbers& numbers, std::size_t width) {
  const Allocation result = allocate(numbers.size() * width);
  for (int k = 0; k < numbers.size(); ++k) std::memcpy(&result.view[k * width], &numbers[k], width);
  return result.share();
}

Bytes read_typed_data(const onnx::TensorProto& proto, DType dtype) {
  const std::size_t width = get_byte_width(dtype);
  switch (dtype) {
    case DType::kF32:
      return copy_low_bytes(proto.float_data(), width);
    case DType::kF64:
      return copy_low_bytes(proto.double_data(), width);
    case DType::kI64:
      return copy_low_bytes(proto.int64_data(), width);
    case DType::kU32:
    case DType::kU64:
      return copy_low_bytes(proto.uint64_data(), width);
    default:
      return copy_low_bytes(proto.int32_data(), width);
  }
}

std::size_t parse_byte_count(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the external data {} is '{}', expected a byte count", entry.key(), text);
  }
  return count;
}

std::size_t compute_stored_size_bytes(const onnx::TensorProto& proto) {
  const DType dtype = import_dtype(proto.data_type());
  const std::size_t size_bytes = compute_size_bytes(dtype, import_shape(proto.dims()));
  const std::size_t elements_per_byte = is_packed(dtype) ? 8 / get_info(dtype).bits : 1;
  return (size_bytes + elements_per_byte - 1) / elements_per_byte;
}

bool is_external(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

ExternalRange get_external_range(const onnx::TensorProto& proto) try {
  ExternalRange range{.size_bytes = compute_stored_size_bytes(proto)};
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") range.location = entry.value();
    if (entry.key() == "offset") range.offset = parse_byte_count(entry);
    if (entry.key() == "length") range.size_bytes = parse_byte_count(entry);
  }
  return range;
} catch (const Error& error) {
  fail("tensor '{}': {}", proto.name(), error.what());
}

// Reads a field by number, whether or not the generated class declares it.
std::vector<std::string> get_string_fields(const google::protobuf::Message& message, int number) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  google::protobuf::UnknownFieldSet reparsed;
  const bool known = message.GetDescriptor()->FindFieldByNumber(number) != nullptr;
  if (known) reparsed.ParseFromString(message.SerializeAsString());
  const auto& fields = known ? reparsed : reflection.GetUnknownFields(message);
  std::vector<std::string> found;
  for (int k = 0; k < fields.field_count(); ++k) {
    const google::protobuf::UnknownField& field = fields.field(k);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

std::string get_string_field(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> found = get_string_fields(message, number);
  return found.empty() ? "" : found.back();
}

}  // namespace

// All file access happens here: the importer converts some errors within a branch into run-time
// failures, which must not happen to an I/O error.
ModelFile::ModelFile(const ModelSource& source) {
  std::optional<FileVersion> file_version;
  if (source.contents.view.empty() && !source.path.empty()) {
    file_version = parse_model_file(source.path, model_, raw_data_);
  } else {
    parse_model_bytes(source, model_);
  }

  std::map<ExternalRange, std::string> external_tensor_names;
  const TensorVisitor record_external_range = [&](const onnx::TensorProto& proto) {
    if (is_external(proto)) external_tensor_names.emplace(get_external_range(proto), proto.name());
  };
  const TensorVisitor extract_data = [&](onnx::TensorProto& proto) {
    record_external_range(proto);
    if (!proto.has_raw_data()) return;
    const auto data = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    raw_data_[&proto] = {data, std::as_bytes(std::span(*data))};
  };
  visit_tensors(*model_.mutable_graph(), extract_data);
  for (onnx::FunctionProto& function : *model_.mutable_functions()) {
    for (onnx::NodeProto& node : *function.mutable_node()) visit_tensors(node, extract_data);
    for (onnx::AttributeProto& attribute : get_default_attributes(function)) {
      visit_tensors(attribute, record_external_range);
    }
  }

  if (external_tensor_names.empty()) return;
  external_data_ = read_external_data(source, external_tensor_names);
  // Otherwise the graph and its external data could come from different versions of the model.
  if (file_version) check_is_current(*file_version);
}

HostTensor ModelFile::read(const onnx::TensorProto& proto) {
  HostTensor tensor{import_dtype(proto.data_type()), import_shape(proto.dims())};
  const std::int64_t count = count_elements(tensor.shape);
  if (tensor.dtype == DType::kString) {
    if (proto.string_data_size() != count) {
      fail("the string count is {}, expected {} for the shape", proto.string_data_size(), count);
    }
    tensor.strings.assign(proto.string_data().begin(), proto.string_data().end());
    return tensor;
  }
  tensor.data = read_stored_bytes(proto);
  if (is_packed(tensor.dtype)) {
    const int bits = get_info(tensor.dtype).bits;
    const Allocation unpacked = allocate(count);
    for (std::int64_t k = 0; k < count; ++k) {
      unpacked.view[k] =
          tensor.data.view[k * bits / 8] >> (k * bits % 8) & std::byte((1 << bits) - 1);
    }
    tensor.data = unpacked.share();
  }
  return tensor;
}

HostTensor ModelFile::read(const onnx::SparseTensorProto& proto) {
  const HostTensor values = read(proto.values());
  const HostTensor indices = read(proto.indices());
  HostTensor dense{values.dtype, import_shape(proto.dims())};
  const std::int64_t count = count_elements(values.shape);
  // An index is either a flat index or one coordinate for each axis.
  const std::vector extents =
      indices.shape.size() == 1 ? std::vector{count_elements(dense.shape)} : dense.shape;
  if (values.dtype == DType::kString || indices.dtype != DType::kI64 ||
      count_elements(indices.shape) != count * std::ssize(extents)) {
    fail("a sparse tensor requires numeric values, and one int64 index for each value");
  }
  const std::int64_t size = compute_size_bytes(dense.dtype, dense.shape);
  if (size > std::numeric_limits<int>::max()) {
    fail("the sparse tensor's dense size is {} bytes, expected at most 2 GB", size);
  }
  const Allocation elements = allocate(size);
  std::ranges::fill(elements.view, std::byte{0});
  const auto* index = reinterpret_cast<const std::int64_t*>(indices.data.view.data());
  const std::int64_t width = get_byte_width(dense.dtype);
  for (std::int64_t k = 0; k < count; ++k) {
    std::int64_t flat_index = 0;
    for (const std::int64_t extent : extents) {
      if (*index < 0 || *index >= extent)
        fail("sparse index {} is out of range for extent {}", *index, extent);
      flat_index = flat_index * extent + *index++;
    }
    std::memcpy(&elements.view[flat_index * width], &values.data.view[k * width], width);
  }
  dense.data = elements.share();
  return dense;
}

ir::Tensor ModelFile::import(const onnx::TensorProto& proto) {
  const DType dtype = import_dtype(proto.data_type());
  const std::vector<std::int64_t> shape = import_shape(proto.dims());
  if (!is_packed(dtype) || count_elements(shape) <= 1) return ir::constant(read(proto));
  const Bytes bytes = read_stored_bytes(proto);
  const int bits = get_info(dtype).bits;
  // If each row ends on a byte boundary, the packed tensor keeps the leading axes.
  const bool has_byte_aligned_rows = shape.back() * bits % 8 == 0;
  std::vector<std::int64_t> packed_shape =
      has_byte_aligned_rows ? shape : std::vector{count_elements(shape)};
  const std::int64_t row = std::exchange(packed_shape.back(), (packed_shape.back() * bits + 7) / 8);
  const ir::Tensor encodings =
      ops::unpack_bits(ir::constant({DType::kU8, packed_shape, bytes}), bits, row);
  const ir::Tensor elements = ops::elementwise(
      encodings, [&](ir::Scalar encoding) { return ir::cast(ir::decode(encoding, dtype), dtype); });
  return ir::reshape(elements, ir::to_shape(shape));
}

Bytes ModelFile::read_stored_bytes(const onnx::TensorProto& proto) {
  const DType dtype = import_dtype(proto.data_type());
  const std::size_t size_bytes = compute_stored_size_bytes(proto);
  Bytes bytes;
  if (is_external(proto)) {
    bytes = external_data_.at(get_external_range(proto));
  } else if (const auto found = raw_data_.find(&proto); found != raw_data_.end()) {
    bytes = found->second;
  } else if (proto.has_raw_data()) {
    bytes = copy_bytes(std::as_bytes(std::span(proto.raw_data())));
  } else {
    bytes = read_typed_data(proto, dtype);
  }
  if (bytes.view.size() != size_bytes) {
    fail("the tensor has {} bytes of data, expected {} for its shape", bytes.view.size(),
         size_bytes);
  }
  const bool is_aligned =
      reinterpret_cast<std::uintptr_t>(bytes.view.data()) % get_byte_width(dtype) == 0;
  return is_aligned ? bytes : copy_bytes(bytes.view);
}

ir::Type import_type(const onnx::TypeProto& proto) {
  using Kind = ValueType::Kind;
  if (proto.has_sequence_type()) {
    return {.kind = Kind::kSequence, .children = {import_type(proto.sequence_type().elem_type())}};
  }
  if (proto.has_optional_type()) {
    return {.kind = Kind::kOptional, .children = {import_type(proto.optional_type().elem_type())}};
  }
  if (!proto.has_tensor_type()) fail("the type is not a tensor, a sequence or an optional");
  const onnx::TypeProto::Tensor& tensor = proto.tensor_type();
  ir::Type type{.dtype = import_dtype(tensor.elem_type()), .any_rank = !tensor.has_shape()};
  if (std::cmp_greater(tensor.shape().dim_size(), kMaxRank)) {
    fail("the rank is {}, expected at most {}", tensor.shape().dim_size(), kMaxRank);
  }
  for (const onnx::TensorShapeProto::Dimension& dim : tensor.shape().dim()) {
    if (dim.dim_value() > kMaxExtent)
      fail("{} is not a valid size, expected at most {}", dim.dim_value(), kMaxExtent);
    const bool is_static = dim.has_dim_value() && dim.dim_value() >= 0;
    type.extents.push_back(is_static ? std::optional<ir::Sym>(dim.dim_value()) : std::nullopt);
  }
  return type;
}

std::string get_overload(const onnx::NodeProto& node) { return get_string_field(node, 8); }

std::string get_overload(const onnx::FunctionProto& function) {
  return get_string_field(function, 13);
}

std::vector<onnx::AttributeProto> get_default_attributes(const onnx::FunctionProto& function) {
  std::vector<onnx::AttributeProto> attributes;
  for (const std::string& field : get_string_fields(function, 11)) {
    if (!attributes.emplace_back().ParseFromString(field)) {
      fail("the function '{}' has a corrupted default attribute", function.name());
    }
  }
  return attributes;
}

}  // namespace lithe::importer
