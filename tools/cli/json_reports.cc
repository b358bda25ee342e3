#include <nlohmann/json.hpp>

#include "tools/cli/reports.h"
#include "vm/type_text.h"

namespace lithe::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names and metadata need not be valid UTF-8.
std::string dump(const Json& value, int indent = 2) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class Items, class Convert>
Json to_json_array(const Items& items, Convert convert) {
  Json result = Json::array();
  for (const auto& item : items) result.push_back(convert(item));
  return result;
}

Json dimension_to_json(const Dimension& dimension) {
  if (dimension.extent) return *dimension.extent;
  return dimension.name.empty() ? Json() : Json(dimension.name);
}

Json entry_to_json(const Entry& entry, const Executable& executable) {
  const auto port_to_json = [&](const Port& port) {
    Json result{{"name", port.name}, {"type", to_text(port.type, executable.data_types)}};
    if (port.type.kind == ValueType::Kind::kTensor) {
      result["dtype"] = get_name(port.type.dtype);
      result["shape"] =
          port.type.any_rank ? Json() : to_json_array(port.type.shape, dimension_to_json);
    }
    return result;
  };
  return {{"name", entry.name},
          {"inputs", to_json_array(entry.inputs, port_to_json)},
          {"outputs", to_json_array(entry.outputs, port_to_json)}};
}

}  // namespace

std::string to_json(const Inspection& inspection) {
  const Artifact& artifact = inspection.artifact;
  const Executable& executable = artifact.executable;
  Json result{{"format_version", artifact.format_version},
              {"file_bytes", inspection.file_bytes},
              {"compression", artifact.compressed ? "zstd" : "none"},
              {"signer", artifact.signer.empty() ? Json() : Json(artifact.signer)},
              {"trusted", inspection.trusted},
              {"kernel_count", executable.kernel_count},
              {"constant_count", executable.constants.size()},
              {"metadata", executable.metadata}};
  result["entries"] = to_json_array(
      executable.entries, [&](const Entry& entry) { return entry_to_json(entry, executable); });
  result["targets"] = to_json_array(executable.kernel_libraries, [](const KernelLibrary& library) {
    return Json{{"name", library.target},
                {"kernels", library.external_sha256 ? "external" : "embedded"}};
  });
  result["operators"] = to_json_array(inspection.operators, [](const RequiredOperator& required) {
    return Json{{"domain", required.domain},
                {"name", required.name},
                {"version", required.version},
                {"built_in", required.built_in}};
  });
  result["embedded_plugins"] =
      to_json_array(executable.plugins, [](const EmbeddedPlugin& plugin) { return plugin.name; });
  result["parts"] = to_json_array(artifact.parts, [](const auto& part) {
    return Json{{"name", part.first},
                {"stored_bytes", part.second.stored_bytes},
                {"decoded_bytes", part.second.decoded_bytes}};
  });
  if (inspection.bytecode) result["bytecode"] = *inspection.bytecode;
  return dump(result);
}

std::string to_json(const BenchReport& report) {
  return dump({{"target", report.target},
               {"threads", report.threads},
               {"load_ms", report.load_seconds * 1e3},
               {"first_run_ms", report.first_run_seconds * 1e3},
               {"runs", report.run_count},
               {"min_ms", report.min_seconds * 1e3},
               {"median_ms", report.median_seconds * 1e3},
               {"p99_ms", report.p99_seconds * 1e3},
               {"loaded_bytes", report.loaded_bytes},
               {"peak_bytes", report.peak_bytes}});
}

std::string to_json(const ProfileReport& report) {
  const auto row_to_json = [](const ProfileRow& row) {
    return Json{{"nodes", row.nodes},
                {"operator", row.operator_name.empty() ? Json() : Json(row.operator_name)},
                {"site", row.site},
                {"calls", row.call_count},
                {"ms", row.seconds * 1e3},
                {"flops", row.flops},
                {"bytes", row.bytes},
                {"gflops", row.gflops()},
                {"gbps", row.gbps()}};
  };
  return dump({{"target", report.target},
               {"threads", report.threads},
               {"runs", report.run_count},
               {"run_ms", report.run_seconds * 1e3},
               {"peak_gflops", report.limits.gflops},
               {"peak_gbps", report.limits.gbps},
               {"kernels", to_json_array(report.rows, row_to_json)}});
}

std::string to_trace_json(std::span<const LitheProfileEvent> events) {
  const auto event_to_json = [](const LitheProfileEvent& event) {
    return Json{{"name", event.nodes},
                {"cat", event.operator_name == nullptr ? "kernel" : "operator"},
                {"ph", "X"},
                {"ts", event.start_ns / 1e3},
                {"dur", event.duration_ns / 1e3},
                {"pid", 1},
                {"tid", 1},
                {"args", {{"site", event.site}, {"flops", event.flops}, {"bytes", event.bytes}}}};
  };
  return dump({{"displayTimeUnit", "ns"}, {"traceEvents", to_json_array(events, event_to_json)}},
              -1);
}

}  // namespace lithe::cli
