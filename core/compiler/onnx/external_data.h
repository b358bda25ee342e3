// Locates and reads the external data files of an ONNX model. Their locations are untrusted input.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "core/compiler/options.h"

namespace lithe::importer {

struct ExternalRange {
  std::string location;
  std::size_t offset = 0;
  std::size_t size_bytes = 0;

  auto operator<=>(const ExternalRange&) const = default;
};

// Reads the keys of `tensor_names`, whose values are for error messages. Each range owns its
// allocation, so that it can be freed alone, but overlapping ranges share one. Fails if any of the
// files is modified or replaced before the last has been read.
std::map<ExternalRange, Bytes> read_external_data(
    const ModelSource& source, const std::map<ExternalRange, std::string>& tensor_names);

}  // namespace lithe::importer
