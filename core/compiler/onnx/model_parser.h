// Parses the protobuf encoding of an ONNX model. If the input has another common format, the error
// message identifies that format.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstddef>
#include <filesystem>
#include <unordered_map>

#include "core/base/source_file.h"
#include "core/compiler/options.h"

namespace lithe::importer {

// The maximum nesting depth of subgraphs and function calls combined.
inline constexpr std::size_t kMaxGraphDepth = 64;

// The raw_data fields that are stored outside their messages.
using RawData = std::unordered_map<const onnx::TensorProto*, Bytes>;

// Parses `source.contents`.
void parse_model_bytes(const ModelSource& source, onnx::ModelProto& model);

// Streams the file, so that memory contains one copy of the weights. The data of large initializers
// goes into `raw_data`. Fails if the file is modified meanwhile.
FileVersion parse_model_file(const std::filesystem::path& path, onnx::ModelProto& model,
                             RawData& raw_data);

}  // namespace lithe::importer
