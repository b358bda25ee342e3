// An executable prepared for execution: verified, with its kernels and operators loaded. Runs
// modify only its footprint history.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/executable.h"
#include "core/plugin_host/operator.h"
#include "core/plugin_host/tensor_view.h"
#include "vm/footprint_history.h"
#include "vm/object.h"
#include "vm/value.h"

namespace lithe::vm {

struct PluginSearch {
  std::vector<std::filesystem::path> plugin_path;
  // Also searched for external kernels, which are authenticated by their SHA-256. May be empty.
  std::filesystem::path artifact_directory;
};

class Program {
 public:
  // Uses the first kernel library. The data of all constants and tensor attributes must be in one
  // allocation that nothing else uses, as read_artifact returns them.
  Program(Executable source, const PluginSearch& search);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // Appends the initializer's results to the constant pool, and releases the stored constants that
  // no entry can reach.
  void add_derived_constants(std::vector<OwnedValue> values);

  Executable executable;                    // without its constants and its libraries' images
  std::vector<Object*> constants;           // permanent; null if dropped or not yet derived
  std::vector<Tuple> captureless_closures;  // by function index
  std::vector<LitheKernel> kernels;         // by call site
  std::vector<PreparedOperator> operators;  // by call site
  std::size_t max_list_length = 0;          // over all list operands
  // For each entry and output, the Alloc instruction that probably allocates it, or null.
  std::vector<std::vector<const std::uint32_t*>> output_allocations;
  std::shared_ptr<FootprintHistory> footprint_history = std::make_shared<FootprintHistory>();

 private:
  void analyze_code();
  void set_constant(std::size_t index, const LitheTensor& tensor);

  Plugin kernel_library_;
  std::vector<std::optional<TensorView>> stored_constants_;
  std::vector<OwnedValue> derived_constants_;
  std::vector<Tensor> constant_objects_;
  std::vector<bool> reachable_constants_;
};

// Returns the name of a call site for error messages.
std::string describe(const OperatorSite& site);

}  // namespace lithe::vm
