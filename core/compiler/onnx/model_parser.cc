#include "core/compiler/onnx/model_parser.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <ranges>

#include "core/base/error.h"

namespace lithe::importer {
namespace {

namespace fs = std::filesystem;
namespace io = google::protobuf::io;
using google::protobuf::internal::WireFormatLite;

struct FileSignature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::array<FileSignature, 11> kOtherFormats{{
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"},
    {8, "{\"", "a safetensors file, which has weights but no graph; export the model to ONNX"},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x80\2", "a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; export the model to ONNX"},
    {0, "GGUF", "a GGUF file"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {0, "\x1f\x8b", "a gzip archive; decompress it first"},
    {0, "\x28\xb5\x2f\xfd", "a zstd archive; decompress it first"},
    {0, "<", "a web page; download the file itself"},
}};

// protobuf counts in int, and reserves INT_MAX for a stream without a limit.
constexpr std::size_t kMaxModelBytes = std::numeric_limits<int>::max() - 1;
constexpr std::size_t kSignatureBytes = 64;
constexpr int kStreamBlockBytes = 64 << 10;
// A graph, a node and an attribute for each nesting level, plus a margin for nested types.
constexpr int kMaxMessageDepth = 4 * kMaxGraphDepth;

// `prefix` is at least the first kSignatureBytes of the model's `size_bytes`.
[[noreturn]] void fail_invalid_model(const fs::path& path, std::span<const std::byte> prefix,
                                     std::size_t size_bytes) {
  const std::string name = path.empty() ? "the model" : fmt::format("'{}'", path.native());
  const std::string_view bytes(reinterpret_cast<const char*>(prefix.data()), prefix.size());
  if (bytes.empty()) fail("{} is empty", name);
  for (const FileSignature& format : kOtherFormats) {
    if (bytes.substr(std::min(format.offset, bytes.size())).starts_with(format.bytes)) {
      fail("{} is not an ONNX model: it is {}", name, format.description);
    }
  }
  // Serializers write ir_version first: field 1, a varint.
  if (bytes[0] != '\x08') fail("{} is not an ONNX model", name);
  if (size_bytes > kMaxModelBytes) {
    fail("{} is over 2 GB, the limit of an ONNX file; save it with external data", name);
  }
  fail("{} is a truncated or corrupted ONNX model, or nests graphs more than {} deep", name,
       kMaxGraphDepth);
}

bool has_required_fields(const onnx::ModelProto& model) {
  return model.has_graph() && (!model.opset_import().empty() || model.ir_version() < 3);
}

bool merge_message(io::CodedInputStream& stream, google::protobuf::MessageLite& message) {
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

bool merge_message(std::span<const std::byte> bytes, google::protobuf::MessageLite& message) {
  io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                              static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  return merge_message(stream, message);
}

// Parses a model, but records the file ranges of large initializers instead of reading them.
// protobuf's streaming parser would grow each string by doubling, on one thread and in 4 kB pages.
class StreamingParser {
 public:
  StreamingParser(io::ZeroCopyInputStream& input, int size_bytes) : stream_(&input) {
    stream_.SetRecursionLimit(kMaxMessageDepth);
    stream_.PushLimit(size_bytes);
  }

  bool parse_model(onnx::ModelProto& model) {
    return parse_fields(model, {onnx::ModelProto::kGraphFieldNumber},
                        [&](int) { return parse_graph(*model.mutable_graph()); });
  }

  void read_raw_data(const SourceFile& file, RawData& raw_data) const {
    const std::vector<Bytes> contents = file.read(ranges_);
    for (const auto& [tensor, bytes] : std::views::zip(tensors_, contents)) {
      raw_data[tensor] = bytes;
    }
  }

 private:
  // Parses up to the stream's limit. `parse_field` parses each length-delimited field whose number
  // is in `numbers`, with the limit set to its end. Other fields are copied and then merged.
  template <class ParseField>
  bool parse_fields(google::protobuf::MessageLite& message, std::initializer_list<int> numbers,
                    ParseField parse_field) {
    std::string other_fields;
    io::StringOutputStream string_stream(&other_fields);
    io::CodedOutputStream output(&string_stream);
    while (stream_.BytesUntilLimit() > 0) {
      const std::uint32_t tag = stream_.ReadTag();
      const int number = WireFormatLite::GetTagFieldNumber(tag);
      if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED ||
          !std::ranges::contains(numbers, number)) {
        if (number == 0 || !WireFormatLite::SkipField(&stream_, tag, &output)) return false;
        continue;
      }
      int size = 0;
      if (!stream_.ReadVarintSizeAsInt(&size) || size > stream_.BytesUntilLimit()) return false;
      const io::CodedInputStream::Limit limit = stream_.PushLimit(size);
      if (!parse_field(number) || stream_.BytesUntilLimit() != 0) return false;
      stream_.PopLimit(limit);
    }
    output.Trim();
    return merge_message(std::as_bytes(std::span(other_fields)), message);
  }

  bool parse_graph(onnx::GraphProto& graph) {
    // Nodes may contain large constants, which should not be copied as other fields are.
    using Graph = onnx::GraphProto;
    return parse_fields(
        graph, {Graph::kNodeFieldNumber, Graph::kInitializerFieldNumber}, [&](int number) {
          return number == Graph::kNodeFieldNumber ? merge_message(stream_, *graph.add_node())
                                                   : parse_initializer(*graph.add_initializer());
        });
  }

  bool parse_initializer(onnx::TensorProto& tensor) {
    if (stream_.BytesUntilLimit() <= kStreamBlockBytes) return merge_message(stream_, tensor);
    return parse_fields(tensor, {onnx::TensorProto::kRawDataFieldNumber}, [&](int) {
      const int size_bytes = stream_.BytesUntilLimit();
      tensors_.push_back(&tensor);
      ranges_.emplace_back(stream_.CurrentPosition(), size_bytes);
      return stream_.Skip(size_bytes);
    });
  }

  io::CodedInputStream stream_;
  std::vector<const onnx::TensorProto*> tensors_;
  std::vector<FileRange> ranges_;  // parallel to `tensors_`
};

}  // namespace

void parse_model_bytes(const ModelSource& source, onnx::ModelProto& model) {
  const std::span bytes = source.contents.view;
  if (bytes.size() > kMaxModelBytes || !merge_message(bytes, model) ||
      !has_required_fields(model)) {
    fail_invalid_model(source.path, bytes, bytes.size());
  }
}

FileVersion parse_model_file(const fs::path& path, onnx::ModelProto& model, RawData& raw_data) {
  const SourceFile file(path);
  io::FileInputStream input(file.descriptor(), kStreamBlockBytes);
  if (file.size_bytes() <= kMaxModelBytes) {
    StreamingParser parser(input, static_cast<int>(file.size_bytes()));
    if (parser.parse_model(model) && has_required_fields(model)) {
      parser.read_raw_data(file, raw_data);
      return file.version();
    }
  }
  if (input.GetErrno() != 0) {
    errno = input.GetErrno();
    fail_with_errno("read", path);
  }
  file.check_unmodified();
  fail_invalid_model(path, file.read_prefix(kSignatureBytes).view, file.size_bytes());
}

}  // namespace lithe::importer
