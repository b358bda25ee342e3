// `lithe run`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/error.h"
#include "core/base/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/tensors/compare.h"
#include "tools/cli/tensors/elements.h"
#include "tools/cli/tensors/npy.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

constexpr std::int64_t kMaxPrintedElementCount = 32;
constexpr std::int64_t kEdgeElementCount = 4;

std::string format_nested(const HostTensor& tensor, std::size_t axis, std::int64_t& next_index) {
  if (axis == tensor.shape.size()) return format_element(tensor, next_index++);
  std::vector<std::string> items(tensor.shape[axis]);
  for (std::string& item : items) item = format_nested(tensor, axis + 1, next_index);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string format_statistics(const HostTensor& tensor, std::int64_t count) {
  Number minimum = std::numeric_limits<Number>::infinity();
  Number maximum = -minimum;
  Number sum = 0;
  std::int64_t nan_count = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const Number value = read_element(tensor, i);
    if (std::isnan(value)) {
      ++nan_count;
      continue;
    }
    minimum = std::min(minimum, value);
    maximum = std::max(maximum, value);
    sum += value;
  }
  if (nan_count == count) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", minimum, sum / (count - nan_count),
                     maximum, nan_count == 0 ? "" : fmt::format(", {} NaN", nan_count));
}

void print_summary(const NamedTensor& output) {
  const HostTensor& tensor = output.tensor;
  const std::int64_t count = count_elements(tensor.shape);
  fmt::print("{}: {}\n", escape_text(output.name), format_type(tensor));
  if (count == 0) return;
  if (count <= kMaxPrintedElementCount) {
    std::int64_t next_index = 0;
    return fmt::print("  {}\n", escape_text(format_nested(tensor, 0, next_index)));
  }
  std::vector<std::string> edge_elements(2 * kEdgeElementCount + 1, "...");
  for (std::int64_t i = 0; i < kEdgeElementCount; ++i) {
    edge_elements[i] = format_element(tensor, i);
    edge_elements.rbegin()[i] = format_element(tensor, count - 1 - i);
  }
  fmt::print("  {}\n", escape_text(fmt::to_string(fmt::join(edge_elements, ", "))));
  if (tensor.dtype != DType::kString) fmt::print("  {}\n", format_statistics(tensor, count));
}

void save_outputs(const std::filesystem::path& path, std::span<const NamedTensor> outputs) {
  if (!has_extension(path, ".npy")) return write_npz(path, outputs);
  if (outputs.size() != 1) {
    fail("the output count is {}, expected 1 for a .npy file; write a .npz file", outputs.size());
  }
  const NpyFile npy = format_npy(outputs[0].tensor);
  AtomicFile file(path);
  file.write(0, std::as_bytes(std::span(npy.header)));
  file.write(npy.header.size(), npy.data.view);
  file.commit();
}

void check_outputs(std::span<const NamedTensor> outputs, const TensorSources& expected,
                   double tolerance) {
  std::vector<std::string> mismatches;
  for (const auto& [name, source] : expected) {
    const auto output = std::ranges::find(outputs, name, &NamedTensor::name);
    if (output == outputs.end()) {
      std::vector<std::string_view> names;
      for (const NamedTensor& other : outputs) names.emplace_back(other.name);
      fail("the model has no output '{}'; its outputs are '{}'", name, fmt::join(names, "', '"));
    }
    const HostTensor reference = source(output->tensor.dtype);
    try {
      fmt::print("{}: matches; the maximum difference is {:.3g}\n", escape_text(name),
                 check_tensors_match(output->tensor, reference, tolerance));
    } catch (const Error& error) {
      mismatches.push_back(fmt::format("output '{}' does not match: {}", name, error.what()));
    }
  }
  if (!mismatches.empty()) fail("{}", fmt::join(mismatches, "\n"));
}

}  // namespace

void run(const RunArguments& arguments) {
  const OverwriteGuard guard({arguments.output});
  const Workload workload(arguments.workload, guard);
  const TensorSources expected =
      collect_tensor_sources(arguments.expected, workload.output_ports(), guard);
  if (expected.empty() && !arguments.expected.archives.empty()) {
    fail("'{}' contains no expected outputs", arguments.expected.archives[0].native());
  }
  const std::vector<NamedTensor> outputs = flatten(
      workload.run({.timeout_ns = std::llround(std::ceil(arguments.timeout_seconds * 1e9))}),
      workload.output_ports());
  if (!arguments.output.empty()) {
    save_outputs(arguments.output, outputs);
  } else if (expected.empty()) {
    std::ranges::for_each(outputs, print_summary);
  }
  check_outputs(outputs, expected, arguments.tolerance);
}

}  // namespace lithe::cli
