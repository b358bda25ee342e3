// The microkernel table. A microkernel accumulates an MR x NR tile of a GEMM in registers, from MR
// broadcast lhs elements and NR / lane_count rhs vectors for each step of K. Matmul, convolution
// and attention all use these rows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/compiler/ir/contraction.h"
#include "core/compiler/target/target.h"

namespace lithe::target {

// The instruction sequence for one accumulator and one step of K; see VectorBuilder::accumulate.
enum class MicrokernelEmitter : std::uint8_t {
  kMulAdd,           // accumulator += lhs * rhs, in any type
  kDot,              // `intrinsic` adds four uint8 * int8 products to each int32 lane
  kSignedDot,        // the same for int8 * int8, so lhs is biased by -128
  kSaturatingPairs,  // `intrinsic` sums pairs of products into int16; `widening_intrinsic` sums
                     // those
  kInt16Pairs,       // the even and the odd bytes are each widened for `widening_intrinsic`
  kInt32Products,    // each of the four bytes is widened to int32
};

struct TileShape {
  int mr;
  int nr_vectors;
};

struct Microkernel {
  std::string_view name;
  Extension extension;
  int min_register_count;
  // As in ir::Contraction. Without operand types, the accumulators may have any type.
  std::optional<DType> lhs_type;
  std::optional<DType> rhs_type;
  int k_group;
  // The default first, then the other widths in descending order.
  std::span<const TileShape> tiles;
  MicrokernelEmitter emitter;
  std::string_view intrinsic;  // LLVM's names
  std::string_view widening_intrinsic;

  // Whether the result is exact only for rhs pairs within ir::kMaxUnsaturatedPairSum.
  [[nodiscard]] bool saturates() const { return emitter == MicrokernelEmitter::kSaturatingPairs; }
};

std::span<const Microkernel> get_microkernels();
// The largest K group of any microkernel for these operand types, or 1.
int get_k_group(const ir::Contraction& contraction);

enum class Saturating : std::uint8_t { kAllowed, kExcluded };
// The first row that the target supports and that computes the contraction.
const Microkernel& select_microkernel(ir::Contraction contraction, const Target& target,
                                      Saturating saturating = Saturating::kExcluded);

// Removes each target that differs from a later one only in microkernels that none of the
// contractions uses, since it would get the same code.
void remove_redundant_targets(std::vector<const Target*>& targets,
                              std::span<const ir::Contraction> contractions);

}  // namespace lithe::target
