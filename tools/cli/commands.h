// The subcommands, each named after its command-line word; main.cc parses their arguments. They
// throw lithe::Error for an invalid model, input or artifact.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/cli/workload.h"
#include "tools/driver/driver.h"

namespace lithe::cli {

struct CompileArguments {
  std::filesystem::path model;
  std::filesystem::path output;
  BuildOptions build;
};
void compile(const CompileArguments& arguments);

struct RepackArguments {
  std::filesystem::path artifact;
  std::filesystem::path output;
  Compression compression = Compression::kZstd;
  std::vector<std::string> trust;
  std::filesystem::path key_file;
};
void repack(const RepackArguments& arguments);

struct RunArguments {
  WorkloadArguments workload;
  std::filesystem::path output;
  TensorArguments expected;
  double tolerance = 1e-4;
  double timeout_seconds = 0;
};
void run(const RunArguments& arguments);

// Run a model `run_count` times or, if `run_count` is 0, for `seconds`.
struct Repetition {
  std::size_t run_count = 0;
  double seconds = 1;
};

struct BenchArguments {
  WorkloadArguments workload;
  Repetition repetition;
  bool json = false;
};
void bench(const BenchArguments& arguments);

struct ProfileArguments {
  WorkloadArguments workload;
  Repetition repetition{.seconds = 0.5};
  bool json = false;
  bool in_order = false;
  std::size_t max_row_count = 0;
  std::filesystem::path trace;
};
void profile(const ProfileArguments& arguments);

struct InspectArguments {
  std::filesystem::path artifact;
  bool json = false;
  bool bytecode = false;
};
void inspect(const InspectArguments& arguments);

struct VerifyArguments {
  std::filesystem::path artifact;
  std::optional<std::string> signer;
};
void verify(const VerifyArguments& arguments);

struct PluginsArguments {
  std::vector<std::filesystem::path> plugin_path;
};
void plugins(const PluginsArguments& arguments);

struct KeyArguments {
  std::filesystem::path key_file;
  std::filesystem::path new_file;
};
void key(const KeyArguments& arguments);

struct TrustArguments {
  std::vector<std::string> keys;
  bool remove = false;
};
void trust(const TrustArguments& arguments);

}  // namespace lithe::cli
