#include <schema/program_generated.h>

#include "core/base/error.h"
#include "serializer/header.h"
#include "serializer/program.h"

namespace lithe {
namespace {

using flatbuffers::Offset;

static_assert(static_cast<int>(fb::Codec::MAX) == static_cast<int>(Codec::kPlanes8));
static_assert(static_cast<int>(fb::TypeKind::MAX) == static_cast<int>(ValueType::Kind::kClosure));
static_assert(static_cast<int>(fb::AttributeKind::MAX) + 1 == std::variant_size_v<Attribute>);

// Child objects are built in separate statements, never as arguments of one call: argument
// evaluation order varies between C++ compilers, and would change the output bytes. Empty fields
// are omitted.
class Encoder {
 public:
  explicit Encoder(const WeightOffsets& offsets) : offsets_(offsets) {}

  std::vector<std::byte> finish(const Executable& executable, const Segments& segments) {
    const auto entries = encode_list(executable.entries);
    const auto functions = encode_list(executable.functions);
    const auto data_types = encode_list(executable.data_types);
    const auto constants = encode_list(executable.constants);
    const auto weights = encode(segments.weights);
    const auto messages = encode_list(executable.messages);
    const auto kernel_sites = encode_list(executable.kernel_sites);
    const auto operator_sites = encode_list(executable.operator_sites);
    const auto libraries = encode_list(executable.kernel_libraries, segments.kernel_libraries);
    const auto plugins = encode_list(executable.plugins, segments.plugins);
    const auto metadata = encode_list(executable.metadata);
    const std::int64_t initializer =
        executable.initializer ? std::int64_t{*executable.initializer} : -1;
    fb::FinishProgramBuffer(
        builder_,
        fb::CreateProgram(builder_, entries, functions, data_types, constants, weights, initializer,
                          executable.derived_constants, messages, kernel_sites, operator_sites,
                          executable.kernel_count, libraries, plugins, metadata));
    check_size_limit(0);
    const auto* start = reinterpret_cast<const std::byte*>(builder_.GetBufferPointer());
    return {start, start + builder_.GetSize()};
  }

 private:
  // FlatBuffers enforces its own size limit only with an assertion.
  void check_size_limit(std::size_t size_bytes) const {
    if (builder_.GetSize() + size_bytes > kMaxProgramBytes) {
      fail("the program, without its weights, exceeds the limit of {} bytes", kMaxProgramBytes);
    }
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> encode_scalars(std::span<const T> values) {
    check_size_limit(values.size_bytes());
    if (values.empty()) return {};
    return builder_.CreateVector(values.data(), values.size());
  }

  Offset<flatbuffers::String> encode(const std::string& text) {
    check_size_limit(text.size());
    return builder_.CreateString(text);
  }

  Offset<flatbuffers::String> encode_name(const std::string& text) {
    return text.empty() ? Offset<flatbuffers::String>() : encode(text);
  }

  Offset<fb::Segment> encode(const Segment& segment) {
    std::vector<fb::Chunk> chunks;
    chunks.reserve(segment.chunks.size());
    for (const Chunk& chunk : segment.chunks) {
      chunks.emplace_back(chunk.checksum, chunk.digest, chunk.stored_bytes, chunk.decoded_bytes,
                          static_cast<fb::Codec>(chunk.codec));
    }
    return fb::CreateSegment(builder_, segment.file_offset, builder_.CreateVectorOfStructs(chunks));
  }

  Offset<fb::Tensor> encode(const HostTensor& tensor) {
    const auto shape = encode_scalars<std::int64_t>(tensor.shape);
    const auto strings = encode_list(tensor.strings);
    const auto offset = offsets_.find(&tensor);
    return fb::CreateTensor(builder_, static_cast<std::uint8_t>(tensor.dtype), shape,
                            offset == offsets_.end() ? 0 : offset->second, strings);
  }

  Offset<fb::Dimension> encode(const Dimension& dimension) {
    return fb::CreateDimension(builder_, dimension.extent.value_or(-1),
                               encode_name(dimension.name));
  }

  Offset<fb::ValueType> encode(const ValueType& type) {
    if (++type_depth_ > kMaxTypeDepth) fail("a type nests more than {} deep", kMaxTypeDepth);
    const auto shape = encode_list(type.shape);
    const auto children = encode_list(type.children);
    --type_depth_;
    return fb::CreateValueType(builder_, static_cast<fb::TypeKind>(type.kind),
                               static_cast<std::uint8_t>(type.dtype), shape, children,
                               type.data_type, type.any_rank);
  }

  Offset<fb::Constructor> encode(const Constructor& constructor) {
    const auto fields = encode_list(constructor.fields);
    return fb::CreateConstructor(builder_, encode_name(constructor.name), fields);
  }

  Offset<fb::DataType> encode(const DataType& type) {
    const auto constructors = encode_list(type.constructors);
    return fb::CreateDataType(builder_, encode_name(type.name), constructors);
  }

  Offset<fb::Port> encode(const Port& port) {
    const auto type = encode(port.type);
    return fb::CreatePort(builder_, encode_name(port.name), type);
  }

  Offset<fb::Entry> encode(const Entry& entry) {
    const auto inputs = encode_list(entry.inputs);
    const auto outputs = encode_list(entry.outputs);
    return fb::CreateEntry(builder_, encode_name(entry.name), entry.function, inputs, outputs);
  }

  Offset<fb::Function> encode(const Function& function) {
    const auto integers = encode_scalars<std::int64_t>(function.integers);
    const auto code = encode_scalars<std::uint32_t>(function.code);
    return fb::CreateFunction(builder_, encode_name(function.name), function.parameter_count,
                              function.object_registers, function.integer_registers, integers,
                              code);
  }

  Offset<fb::KernelSite> encode(const KernelSite& site) {
    const auto faults = encode_list(site.faults);
    return fb::CreateKernelSite(builder_, site.kernel, encode_name(site.nodes), faults);
  }

  // Returns the values of an attribute that contains a T or a list of T.
  template <class T>
  static std::span<const T> get_values(const Attribute& attribute) {
    if (const auto* scalar = std::get_if<T>(&attribute)) return {scalar, 1};
    if (const auto* vector = std::get_if<std::vector<T>>(&attribute)) return *vector;
    return {};
  }

  Offset<fb::Attribute> encode(const Attributes::value_type& attribute) {
    const auto& [key, value] = attribute;
    const auto integers = encode_scalars(get_values<std::int64_t>(value));
    const auto floats = encode_scalars(get_values<float>(value));
    const auto strings = encode_list(get_values<std::string>(value));
    const auto* tensor_value = std::get_if<HostTensor>(&value);
    const auto tensor = tensor_value != nullptr ? encode(*tensor_value) : Offset<fb::Tensor>();
    return fb::CreateAttribute(builder_, encode_name(key),
                               static_cast<fb::AttributeKind>(value.index()), integers, floats,
                               strings, tensor);
  }

  Offset<fb::OperatorSite> encode(const OperatorSite& site) {
    const auto domain = encode_name(site.domain);
    const auto node = encode_name(site.node);
    const auto attributes = encode_list(site.attributes);
    const auto outputs = encode_list(site.outputs);
    return fb::CreateOperatorSite(builder_, domain, encode_name(site.name), site.version, node,
                                  attributes, outputs);
  }

  Offset<fb::KernelLibrary> encode(const KernelLibrary& library, const Segment& segment) {
    const auto target = encode_name(library.target);
    const auto identity = encode_name(library.identity);
    if (library.external_sha256) {
      return fb::CreateKernelLibrary(builder_, target, identity, {},
                                     encode_scalars<std::uint8_t>(*library.external_sha256));
    }
    return fb::CreateKernelLibrary(builder_, target, identity, encode(segment));
  }

  Offset<fb::EmbeddedPlugin> encode(const EmbeddedPlugin& plugin, const Segment& segment) {
    const auto image = encode(segment);
    return fb::CreateEmbeddedPlugin(builder_, encode_name(plugin.name), image);
  }

  Offset<fb::Property> encode(const std::pair<const std::string, std::string>& property) {
    const auto value = encode_name(property.second);
    return fb::CreateProperty(builder_, encode_name(property.first), value);
  }

  // Encodes each item, with the matching element of any parallel list.
  template <class Items, class... Parallel>
  auto encode_list(const Items& items, const Parallel&... parallel)
      -> Offset<flatbuffers::Vector<decltype(encode(*items.begin(), parallel[0]...))>> {
    if (items.empty()) return {};
    std::vector<decltype(encode(*items.begin(), parallel[0]...))> encoded;
    encoded.reserve(items.size());
    for (const auto& item : items) encoded.push_back(encode(item, parallel[encoded.size()]...));
    return builder_.CreateVector(encoded);
  }

  const WeightOffsets& offsets_;
  flatbuffers::FlatBufferBuilder builder_;
  int type_depth_ = 0;
};

}  // namespace

std::vector<std::byte> encode_program(const Executable& executable, const WeightOffsets& offsets,
                                      const Segments& segments) {
  return Encoder(offsets).finish(executable, segments);
}

}  // namespace lithe
