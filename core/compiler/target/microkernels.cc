#include "core/compiler/target/microkernels.h"

#include <algorithm>
#include <array>

#include "core/base/error.h"

namespace lithe::target {
namespace {

using enum Extension;
using enum MicrokernelEmitter;
using enum DType;

// A tile needs MR * NR accumulators, NR rhs vectors and one broadcast: 6 * 2 + 2 + 1 of 16
// registers, or 6 * 4 + 4 + 1 of 32. MR is even, which leaves fewer remainder rows, and at most 12,
// because each row may need one of x86-64's 15 address registers.
constexpr auto kTiles16 = std::to_array<TileShape>({{6, 2}, {4, 3}, {12, 1}});
constexpr auto kTiles32 = std::to_array<TileShape>({{6, 4}, {8, 3}, {12, 2}, {12, 1}});
// Two rows fewer, for emitters that widen each operand into two registers, or that accumulate an
// extra row to cancel the lhs bias.
constexpr auto kShortTiles16 = std::to_array<TileShape>({{4, 2}, {2, 3}, {10, 1}});
constexpr auto kShortTiles32 = std::to_array<TileShape>({{4, 4}, {6, 3}, {10, 2}, {10, 1}});

constexpr std::string_view kPmaddwd128 = "llvm.x86.sse2.pmadd.wd";
constexpr std::string_view kPmaddwd256 = "llvm.x86.avx2.pmadd.wd";
constexpr std::string_view kPmaddwd512 = "llvm.x86.avx512.pmaddw.d.512";

// Fastest first.
// clang-format off
constexpr auto kMicrokernels = std::to_array<Microkernel>({
    // name, extension, registers, lhs, rhs, K group, tiles, emitter, intrinsics
    {"int8-avx512-vnni",       kAvx512Vnni,    32, kU8, kI8, 4, kTiles32,      kDot,
     "llvm.x86.avx512.vpdpbusd.512"},
    {"int8-avx512-saturating", kAvx512,        32, kU8, kI8, 4, kShortTiles32, kSaturatingPairs,
     "llvm.x86.avx512.pmaddubs.w.512", kPmaddwd512},
    {"int8-avx512",            kAvx512,        32, kU8, kI8, 4, kShortTiles32, kInt16Pairs,
     "", kPmaddwd512},
    {"int8-avx-vnni",          kAvxVnni,       16, kU8, kI8, 4, kTiles16,      kDot,
     "llvm.x86.avx512.vpdpbusd.256"},
    {"int8-avx2-saturating",   kAvx2,          16, kU8, kI8, 4, kShortTiles16, kSaturatingPairs,
     "llvm.x86.avx2.pmadd.ub.sw", kPmaddwd256},
    {"int8-avx2",              kAvx2,          16, kU8, kI8, 4, kShortTiles16, kInt16Pairs,
     "", kPmaddwd256},
    {"int8-ssse3-saturating",  kSsse3,         16, kU8, kI8, 4, kShortTiles16, kSaturatingPairs,
     "llvm.x86.ssse3.pmadd.ub.sw.128", kPmaddwd128},
    {"int8-sse2",              kSsse3,         16, kU8, kI8, 4, kShortTiles16, kInt16Pairs,
     "", kPmaddwd128},
    {"int8-arm-dot",           kArmDotProduct, 32, kU8, kI8, 4, kShortTiles32, kSignedDot,
     "llvm.aarch64.neon.sdot"},
    {"int8-generic",           kNone,          32, kU8, kI8, 4, kShortTiles32, kInt32Products},
    {"mul-add-32-registers",   kNone,          32, {},  {},  1, kTiles32,      kMulAdd},
    {"mul-add-16-registers",   kNone,          16, {},  {},  1, kTiles16,      kMulAdd},
});
// clang-format on

bool accepts_types(const Microkernel& microkernel, const ir::Contraction& contraction) {
  return !microkernel.lhs_type || (microkernel.lhs_type == contraction.lhs_type &&
                                   microkernel.rhs_type == contraction.rhs_type);
}

}  // namespace

std::span<const Microkernel> get_microkernels() { return kMicrokernels; }

int get_k_group(const ir::Contraction& contraction) {
  int k_group = 1;
  for (const Microkernel& microkernel : kMicrokernels) {
    if (accepts_types(microkernel, contraction)) k_group = std::max(k_group, microkernel.k_group);
  }
  return k_group;
}

const Microkernel& select_microkernel(ir::Contraction contraction, const Target& target,
                                      Saturating saturating) {
  for (const Microkernel& microkernel : kMicrokernels) {
    if (std::ranges::contains(target.extensions, microkernel.extension) &&
        target.register_count >= microkernel.min_register_count &&
        accepts_types(microkernel, contraction) && microkernel.k_group == contraction.k_group &&
        (saturating == Saturating::kAllowed || !microkernel.saturates())) {
      return microkernel;
    }
  }
  fail("target {} has no microkernel for a contraction with k_group {} and these operand types",
       target.name, contraction.k_group);
}

void remove_redundant_targets(std::vector<const Target*>& targets,
                              std::span<const ir::Contraction> contractions) {
  for (auto target = targets.begin(); target != targets.end();) {
    const auto has_same_code = [&](const Target* other) {
      return other->llvm_triple == (*target)->llvm_triple &&
             other->llvm_cpu == (*target)->llvm_cpu &&
             std::ranges::all_of(contractions, [&](const ir::Contraction& contraction) {
               return &select_microkernel(contraction, *other) ==
                      &select_microkernel(contraction, **target);
             });
    };
    target =
        std::any_of(target + 1, targets.end(), has_same_code) ? targets.erase(target) : target + 1;
  }
}

}  // namespace lithe::target
