#include <schema/program_generated.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "serializer/program.h"

namespace lithe {
namespace {

template <class T>
using Vector = flatbuffers::Vector<T>;

void require(bool condition, std::string_view reason) {
  if (!condition) fail("is malformed: {}", reason);
}

// Copies data out of a verified buffer, and checks the invariants that the FlatBuffers verifier
// cannot.
class Decoder {
 public:
  Decoder(std::size_t buffer_bytes, Bytes weights, std::uint64_t weights_bytes)
      : budget_bytes_(buffer_bytes), weights_(std::move(weights)), weights_bytes_(weights_bytes) {}

  std::string decode(const flatbuffers::String* text) {
    if (text == nullptr) return {};
    charge_budget(text->size());
    return text->str();
  }

  Segment decode(const fb::Segment* segment) {
    if (segment == nullptr) return {};
    Segment result{.file_offset = segment->file_offset()};
    charge_budget(segment->chunks()->size() * sizeof(fb::Chunk));
    require_aligned<fb::Chunk>(segment->chunks());
    result.chunks.reserve(segment->chunks()->size());
    for (const fb::Chunk* chunk : *segment->chunks()) {
      require(std::max(chunk->stored_bytes(), chunk->decoded_bytes()) <= kMaxChunkBytes,
              "a chunk exceeds 1 MiB");
      result.chunks.push_back({.checksum = chunk->checksum(),
                               .stored_bytes = chunk->stored_bytes(),
                               .decoded_bytes = chunk->decoded_bytes(),
                               .codec = static_cast<Codec>(chunk->codec())});
      std::copy_n(chunk->digest()->data(), sizeof(Digest), result.chunks.back().digest.begin());
    }
    return result;
  }

  Executable decode(const fb::Program* program) {
    Executable result{.entries = decode_list(program->entries()),
                      .functions = decode_list(program->functions()),
                      .data_types = decode_list(program->data_types()),
                      .constants = decode_list(program->constants()),
                      .derived_constants = program->derived_constants(),
                      .messages = decode_list(program->messages()),
                      .kernel_sites = decode_list(program->kernel_sites()),
                      .operator_sites = decode_list(program->operator_sites()),
                      .kernel_count = program->kernel_count(),
                      .kernel_libraries = decode_list(program->kernel_libraries()),
                      .plugins = decode_list(program->plugins())};
    for (auto& property : decode_list(program->metadata()))
      result.metadata.insert(std::move(property));
    if (program->initializer() != -1) {
      require(std::in_range<std::uint32_t>(program->initializer()),
              "its initializer index is out of range");
      result.initializer = static_cast<std::uint32_t>(program->initializer());
    }
    require(data_types_used_ <= result.data_types.size(), "a data type index is out of range");
    return result;
  }

 private:
  // Many offsets may alias one large string or table, which would amplify memory use. The writer
  // never aliases, so a valid buffer decodes to at most its own size.
  void charge_budget(std::size_t size_bytes) {
    require(size_bytes <= budget_bytes_, "parts of its program overlap");
    budget_bytes_ -= size_bytes;
  }

  // The verifier checks only the alignment of a vector's length.
  template <class Element, class T>
  static void require_aligned(const Vector<T>* values) {
    require(values->size() == 0 ||
                reinterpret_cast<std::uintptr_t>(values->Data()) % alignof(Element) == 0,
            "a list is misaligned");
  }

  template <class T>
  std::vector<T> decode_scalars(const Vector<T>* values) {
    if (values == nullptr || values->size() == 0) return {};
    charge_budget(values->size() * sizeof(T));
    require_aligned<T>(values);
    return {values->data(), values->data() + values->size()};
  }

  static DType decode_dtype(std::uint8_t code) {
    const std::optional<DType> dtype = find_dtype_by_code(code);
    require(dtype.has_value(), "a tensor has an unknown element type");
    return *dtype;
  }

  HostTensor decode(const fb::Tensor* tensor) {
    HostTensor result{.dtype = decode_dtype(tensor->dtype()),
                      .shape = decode_scalars(tensor->shape()),
                      .strings = decode_list(tensor->strings())};
    require(result.shape.size() <= kMaxRank, "a tensor has too many dimensions");
    std::uint64_t size = 0;
    try {
      size = static_cast<std::uint64_t>(compute_size_bytes(result.dtype, result.shape));
    } catch (const Error& error) {
      require(false, error.what());
    }
    if (result.dtype == DType::kString) {
      require(std::cmp_equal(result.strings.size(), count_elements(result.shape)),
              "a string tensor's element count does not match its shape");
      return result;
    }
    const std::uint64_t offset = tensor->offset();
    require(offset % kAlignmentBytes == 0 && offset <= weights_bytes_ &&
                size <= weights_bytes_ - offset,
            "a tensor lies outside the weights");
    if (weights_.owner) result.data = {weights_.owner, weights_.view.subspan(offset, size)};
    return result;
  }

  Dimension decode(const fb::Dimension* dimension) {
    const std::int64_t extent = dimension->extent();
    require(extent >= -1 && extent <= kMaxExtent, "a dimension is out of range");
    return {extent < 0 ? std::nullopt : std::optional(extent), decode(dimension->name())};
  }

  ValueType decode(const fb::ValueType* type) {
    using enum ValueType::Kind;
    require(type->kind() <= fb::TypeKind::MAX, "a type is of an unknown kind");
    ValueType result{static_cast<ValueType::Kind>(type->kind()),
                     decode_dtype(type->dtype()),
                     decode_list(type->shape()),
                     decode_list(type->children()),
                     type->data_type(),
                     type->any_rank()};
    require(result.shape.size() <= kMaxRank, "a type has too many dimensions");
    if (result.kind == kSequence || result.kind == kOptional) {
      require(result.children.size() == 1,
              "a sequence or an optional does not have exactly one element type");
    }
    if (result.kind == kData) {
      data_types_used_ = std::max(data_types_used_, std::uint64_t{result.data_type} + 1);
    }
    return result;
  }

  Constructor decode(const fb::Constructor* constructor) {
    return {decode(constructor->name()), decode_list(constructor->fields())};
  }

  DataType decode(const fb::DataType* type) {
    return {decode(type->name()), decode_list(type->constructors())};
  }

  Port decode(const fb::Port* port) { return {decode(port->name()), decode(port->type())}; }

  Entry decode(const fb::Entry* entry) {
    return {decode(entry->name()), entry->function(), decode_list(entry->inputs()),
            decode_list(entry->outputs())};
  }

  Function decode(const fb::Function* function) {
    return {decode(function->name()),
            function->parameter_count(),
            function->object_registers(),
            function->integer_registers(),
            decode_scalars(function->integers()),
            decode_scalars(function->code())};
  }

  KernelSite decode(const fb::KernelSite* site) {
    return {site->kernel(), decode(site->nodes()), decode_list(site->faults())};
  }

  template <class T>
  static T get_single_value(std::vector<T> values) {
    require(values.size() == 1, "a scalar attribute does not have exactly one value");
    return std::move(values[0]);
  }

  Attribute decode_value(const fb::Attribute* attribute) {
    switch (attribute->kind()) {
      case fb::AttributeKind::Integer:
        return get_single_value(decode_scalars(attribute->integers()));
      case fb::AttributeKind::Float:
        return get_single_value(decode_scalars(attribute->floats()));
      case fb::AttributeKind::String:
        return get_single_value(decode_list(attribute->strings()));
      case fb::AttributeKind::Tensor:
        require(attribute->tensor() != nullptr, "a tensor attribute has no tensor");
        return decode(attribute->tensor());
      case fb::AttributeKind::Integers:
        return decode_scalars(attribute->integers());
      case fb::AttributeKind::Floats:
        return decode_scalars(attribute->floats());
      case fb::AttributeKind::Strings:
        return decode_list(attribute->strings());
    }
    fail("is malformed: an attribute is of an unknown kind");
  }

  std::pair<std::string, Attribute> decode(const fb::Attribute* attribute) {
    return {decode(attribute->name()), decode_value(attribute)};
  }

  OperatorSite decode(const fb::OperatorSite* site) {
    OperatorSite result{.domain = decode(site->domain()),
                        .name = decode(site->name()),
                        .version = site->version(),
                        .node = decode(site->node()),
                        .outputs = decode_list(site->outputs())};
    for (auto& attribute : decode_list(site->attributes()))
      result.attributes.insert(std::move(attribute));
    return result;
  }

  KernelLibrary decode(const fb::KernelLibrary* library) {
    KernelLibrary result{decode(library->target()), decode(library->identity())};
    const std::vector<std::uint8_t> digest = decode_scalars(library->external_sha256());
    require(digest.size() == (library->image() == nullptr ? sizeof(Digest) : 0),
            "a kernel library needs either an image or a digest");
    if (!digest.empty()) std::ranges::copy(digest, result.external_sha256.emplace().begin());
    return result;
  }

  EmbeddedPlugin decode(const fb::EmbeddedPlugin* plugin) { return {decode(plugin->name())}; }

  std::pair<std::string, std::string> decode(const fb::Property* property) {
    return {decode(property->name()), decode(property->value())};
  }

  template <class T>
  auto decode_list(const Vector<flatbuffers::Offset<T>>* items)
      -> std::vector<decltype(decode(items->Get(0)))> {
    if (items == nullptr) return {};
    // Each element occupies at least its offset, plus a length or a vtable offset.
    charge_budget(items->size() * 2 * sizeof(flatbuffers::uoffset_t));
    std::vector<decltype(decode(items->Get(0)))> result;
    result.reserve(items->size());
    for (const T* item : *items) result.push_back(decode(item));
    return result;
  }

  std::size_t budget_bytes_;
  Bytes weights_;
  std::uint64_t weights_bytes_;
  std::uint64_t data_types_used_ = 0;
};

}  // namespace

ProgramDecoder::ProgramDecoder(std::span<const std::byte> buffer) : buffer_(buffer) {
  // A type is nested in three tables and contains one more. Every table has at least a 4-byte
  // offset.
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(buffer.data()),
                                 buffer.size(), kMaxTypeDepth + 4,
                                 buffer.size() / sizeof(flatbuffers::uoffset_t));
  require(fb::VerifyProgramBuffer(verifier), "its program is not a valid FlatBuffer");

  const fb::Program* program = fb::GetProgram(buffer.data());
  Decoder decoder(buffer.size(), {}, 0);
  segments_.weights = decoder.decode(program->weights());
  if (program->kernel_libraries() != nullptr) {
    for (const fb::KernelLibrary* library : *program->kernel_libraries()) {
      segments_.kernel_libraries.push_back(decoder.decode(library->image()));
      targets_.push_back(decoder.decode(library->target()));
    }
  }
  if (program->plugins() != nullptr) {
    for (const fb::EmbeddedPlugin* plugin : *program->plugins()) {
      segments_.plugins.push_back(decoder.decode(plugin->image()));
    }
  }
}

Executable ProgramDecoder::decode_executable(const Bytes& weights) const {
  return Decoder(buffer_.size(), weights, segments_.weights.decoded_bytes())
      .decode(fb::GetProgram(buffer_.data()));
}

}  // namespace lithe
