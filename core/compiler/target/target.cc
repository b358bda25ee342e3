#include "core/compiler/target/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/cpu.h"
#include "core/base/error.h"

namespace lithe::target {
namespace {

using enum Extension;

constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
constexpr std::string_view kArm = "aarch64-unknown-linux-gnu";

template <Extension... kList>
constexpr std::array kHas{kNone, kList...};

constexpr auto kTargets = std::to_array<Target>({
    {"x86-64-v4-vnni", kX86, "x86-64-v4", "+avx512vnni", 64, 32, "xmm", true, kHas<kAvx512Vnni>},
    {"x86-64-v4", kX86, "x86-64-v4", "", 64, 32, "xmm", true, kHas<kAvx512>},
    {"x86-64-v3-vnni", kX86, "x86-64-v3", "+avxvnni", 32, 16, "xmm", true, kHas<kAvxVnni>},
    {"x86-64-v3", kX86, "x86-64-v3", "", 32, 16, "xmm", true, kHas<kAvx2>},
    {"x86-64-v2", kX86, "x86-64-v2", "", 16, 16, "xmm", false, kHas<kSsse3>},
    {"aarch64-dot", kArm, "generic", "+neon,+dotprod", 16, 32, "v", true, kHas<kArmDotProduct>},
    {"aarch64", kArm, "generic", "+neon", 16, 32, "v", true, kHas<>},
});
static_assert(std::ranges::equal(kTargets, kTargetNames, {}, &Target::name));

}  // namespace

const Target& get_host_target() {
  const auto* best = std::ranges::find_if(kTargets, host_supports, &Target::name);
  if (best == kTargets.end()) fail("this CPU supports none of {}", fmt::join(kTargetNames, ", "));
  return *best;
}

std::vector<const Target*> find_targets(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (name != "host" && !std::ranges::contains(kTargetNames, name)) {
      fail("unknown target '{}', expected one of host, {}", name, fmt::join(kTargetNames, ", "));
    }
  }
  const auto is_requested = [&](const Target& target) {
    if (names.empty()) return target.llvm_triple == get_host_target().llvm_triple;
    return std::ranges::contains(names, target.name) ||
           (std::ranges::contains(names, "host") && &target == &get_host_target());
  };
  std::vector<const Target*> targets;
  for (const Target& target : kTargets) {
    if (is_requested(target)) targets.push_back(&target);
  }
  return targets;
}

Variant make_variant(std::vector<const Target*> targets) {
  CacheSizes caches = targets.front()->caches;
  for (const Target* target : targets) {
    caches.l1_bytes = std::min(caches.l1_bytes, target->caches.l1_bytes);
    caches.l2_bytes = std::min(caches.l2_bytes, target->caches.l2_bytes);
  }
  return {std::move(targets), {caches}};
}

}  // namespace lithe::target
