// Reads an ONNX model, and converts its tensors and types. The file is untrusted input.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <vector>

#include "core/compiler/ir/module.h"
#include "core/compiler/onnx/external_data.h"
#include "core/compiler/onnx/model_parser.h"
#include "core/compiler/options.h"

namespace lithe::importer {

class ModelFile {
 public:
  // Reads the model and all of its external data.
  explicit ModelFile(const ModelSource& source);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;

  [[nodiscard]] const onnx::ModelProto& model() const { return model_; }

  // `proto` must be part of `model()` or of a function's default attributes, and not a copy.
  HostTensor read(const onnx::TensorProto& proto);
  HostTensor read(const onnx::SparseTensorProto& proto);
  // Unlike `read`, leaves sub-byte elements packed, to be unpacked by their consumers.
  ir::Tensor import(const onnx::TensorProto& proto);

 private:
  // The elements in the file's encoding, with sub-byte elements packed.
  Bytes read_stored_bytes(const onnx::TensorProto& proto);

  onnx::ModelProto model_;
  // Moved out of `model_`, so that each tensor's data is freed with its last consumer.
  RawData raw_data_;
  std::map<ExternalRange, Bytes> external_data_;
};

// A tensor whose shape is not declared has `any_rank`. Negative sizes are dynamic.
ir::Type import_type(const onnx::TypeProto& proto);

// Fields that are newer than the message classes of the oldest ONNX library that Lithe builds with.
std::string get_overload(const onnx::NodeProto& node);
std::string get_overload(const onnx::FunctionProto& function);
std::vector<onnx::AttributeProto> get_default_attributes(const onnx::FunctionProto& function);

}  // namespace lithe::importer
