// A loaded model with its inputs: the common setup of `run`, `bench` and `profile`.
#pragma once

#include <chrono>
#include <filesystem>
#include <lithe/lithe.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/values.h"
#include "tools/driver/driver.h"

namespace lithe::cli {

struct WorkloadArguments {
  std::filesystem::path model;
  std::string entry;
  TensorArguments inputs;
  ModelOptions load;
  // These apply only if `model` is a source file.
  CompileOptions compile{.targets = {"host"}};
  std::optional<Precision> precision;
};

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Compiles a source model in memory. Returns null Bytes if the model is already an artifact.
Bytes compile_if_needed(const WorkloadArguments& arguments, Compression compression,
                        const OverwriteGuard& guard = {});

Model load_model(const WorkloadArguments& arguments, const Bytes& compiled);

class Workload {
 public:
  // Both fail if a file that they read is an output of `guard`.
  Workload(const WorkloadArguments& arguments, Model model, const OverwriteGuard& guard = {});
  Workload(const WorkloadArguments& arguments, const OverwriteGuard& guard);

  [[nodiscard]] const LitheModelInfo& info() const { return model_.info(); }
  [[nodiscard]] std::span<const LithePort* const> output_ports() const {
    return {entry().outputs, entry().output_count};
  }
  std::vector<Handle> run(LitheRunOptions options = {}) const {
    options.entry = entry_;
    return model_.run(inputs_.values(), options);
  }

 private:
  [[nodiscard]] const LitheEntry& entry() const { return *model_.entries()[entry_]; }

  Model model_;
  std::size_t entry_;
  Inputs inputs_;
};

}  // namespace lithe::cli
