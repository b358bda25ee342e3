// Topological sorting of a graph's nodes. ONNX requires sorted nodes, but some exporters do not
// sort.
#pragma once

#include <onnx/onnx_pb.h>

#include <vector>

namespace lithe::importer {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Orders each node after its producers, and otherwise keeps the order of the file.
std::vector<const onnx::NodeProto*> sort_topologically(const Nodes& nodes);

}  // namespace lithe::importer
