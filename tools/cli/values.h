// Named tensors from the command line, and how they map to a model's inputs and outputs.
//
// A compound value is flattened into its tensors. Field N of the tuple or sequence `x` is `x.N`, an
// optional is its content or is omitted, and `x.tag` is the index of a data type's constructor.
#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <lithe/lithe.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/plugin_host/tensor_view.h"
#include "tools/cli/tensors/npz.h"
#include "tools/driver/overwrite_guard.h"

namespace lithe::cli {

struct TensorArguments {
  std::vector<std::string> assignments;  // NAME=VALUE, where VALUE is a file or a literal
  std::vector<std::filesystem::path> archives;
};

// Reads a tensor once its `expected` dtype is known. The result's dtype may differ.
using TensorSource = std::function<HostTensor(DType expected)>;
using TensorSources = std::map<std::string, TensorSource>;

// An assignment overrides an archive's member. NAME= may be omitted if there is only one port.
// Fails if one of the files is an output of `guard`.
TensorSources collect_tensor_sources(const TensorArguments& arguments,
                                     std::span<const LithePort* const> ports,
                                     const OverwriteGuard& guard);

// The arguments of one call, and their backing memory.
class Inputs {
 public:
  // Fails if an input has no value, or a value has no input.
  Inputs(const TensorArguments& arguments, std::span<const LithePort* const> ports,
         const OverwriteGuard& guard);

  [[nodiscard]] std::span<const Handle> values() const { return values_; }

 private:
  Handle bind(const std::string& name, const LitheType& type, int depth);
  Handle bind_fields(const std::string& name, std::span<const LitheType* const> types,
                     std::uint32_t tag, int depth);
  [[nodiscard]] bool has_source(const std::string& name) const;

  TensorSources unbound_;
  std::vector<std::string> missing_;
  std::list<TensorView> tensors_;
  std::vector<Handle> values_;
};

// The tensors share the memory of the values. An output that the model lists twice appears once.
std::vector<NamedTensor> flatten(std::span<const Handle> values,
                                 std::span<const LithePort* const> ports);

}  // namespace lithe::cli
