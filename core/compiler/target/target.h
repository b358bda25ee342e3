// The target table. Only this directory names an instruction set.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/compiler/target/cost_model.h"

namespace lithe::target {

// The instruction set extensions that a microkernel can require.
enum class Extension : std::uint8_t {
  kNone,
  kSsse3,
  kAvx2,
  kAvxVnni,
  kAvx512,
  kAvx512Vnni,
  kArmDotProduct,
};

struct Target {
  std::string_view name;  // as in core/base/cpu.h
  std::string_view llvm_triple;
  std::string_view llvm_cpu;
  std::string_view llvm_features;
  int vector_bytes;
  int register_count;
  std::string_view register_prefix;  // of the vector registers' names in assembly
  bool converts_float16;             // to and from float32, in hardware
  std::span<const Extension> extensions;
  CacheSizes caches = {};

  // The number of 32-bit lanes in a vector.
  [[nodiscard]] int lane_count() const { return vector_bytes / 4; }
};

// Targets that share one lowered module, and so its bytecode and its load-time initializer.
struct Variant {
  std::vector<const Target*> targets;
  CostModel cost_model;  // with the smallest caches of the targets
};

const Target& get_host_target();
// `names` is CompileOptions::targets. The result is in the order of the table, best first.
std::vector<const Target*> find_targets(std::span<const std::string> names);
Variant make_variant(std::vector<const Target*> targets);

}  // namespace lithe::target
