// The microkernel table and schedule selection, for every target on any host.

#include <gtest/gtest.h>

#include <set>
#include <string>

#include "core/base/cpu.h"
#include "core/compiler/codegen/codegen.h"
#include "core/compiler/ir/build.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/target/attention_schedule.h"
#include "core/compiler/target/gemm_schedule.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::target {
namespace {

using namespace ir;
using Saturation = Contraction::Saturation;

const Target& get_target(std::string_view name) {
  const std::string names[]{std::string(name)};
  return *find_targets(names).at(0);
}

GemmProblem make_int8_problem(Saturation saturation) {
  return {.contraction = {DType::kU8, DType::kI8, 4, Contraction::RhsLayout::kPanels, saturation},
          .accumulator_type = DType::kI32,
          .m = {128},
          .n = 384,
          .k = {96}};
}

// The rhs is [K / 4][N][4].
Kernel make_int8_kernel(const GemmProblem& problem) {
  const std::vector buffers{make_buffer(DType::kI32), make_buffer(DType::kU8),
                            make_buffer(DType::kI8)};
  const Indices i = make_indices(Shape{problem.m[0], problem.n});
  const Indices k = make_indices(Shape{problem.k[0], 4});
  const Scalar lhs = buffers[1][{(i[0] * problem.k[0] + k[0]) * 4 + k[1]}];
  const Scalar rhs = buffers[2][{(k[0] * problem.n + i[1]) * 4 + k[1]}];
  const Scalar sum = make({.op = ScalarOp::kContract,
                           .dtype = DType::kI32,
                           .operands = {cast(lhs, DType::kI32), cast(rhs, DType::kI32)},
                           .syms = k,
                           .contraction = problem.contraction});
  return {StageList{.stages = {{i, 0, {buffers[0], flatten_loop_indices(i), sum}}}}, buffers, {}};
}

class Schedule : public testing::Test {
 protected:
  static Sym make_dimension() { return make_value({.extents = {std::nullopt}}).shape()[0]; }
  static GemmSchedule select(const GemmProblem& problem, std::string_view target = "x86-64-v3",
                             GemmKind kind = GemmKind::kGeneral) {
    return select_gemm_schedule(problem, get_target(target), kind);
  }

  Context context;
};

TEST_F(Schedule, EveryTileFitsInTheRegisters) {
  for (const Microkernel& microkernel : get_microkernels()) {
    for (const auto [mr, nr_vectors] : microkernel.tiles) {
      EXPECT_LE(mr * nr_vectors + nr_vectors + 1, microkernel.min_register_count)
          << microkernel.name;
    }
  }
}

// Compiling runs LLVM's verifier, which checks each intrinsic's operand types.
TEST_F(Schedule, EveryMicrokernelIsSelectedAndCompiles) {
  std::set<std::string_view> selected;
  for (const std::string_view name : kTargetNames) {
    selected.insert(select({.m = {128}, .n = 384, .k = {384}}, name).microkernel->name);
    std::vector<Kernel> kernels;
    for (const Saturation saturation :
         {Saturation::kNone, Saturation::kRare, Saturation::kFrequent}) {
      selected.insert(select(make_int8_problem(saturation), name).microkernel->name);
      kernels.push_back(make_int8_kernel(make_int8_problem(saturation)));
    }
    EXPECT_EQ(codegen::compile_kernels(kernels, {&get_target(name)}).at(0).target, name);
  }
  EXPECT_EQ(selected.size(), get_microkernels().size());
}

TEST_F(Schedule, TileWidthAvoidsPadding) {
  const auto select_shape = [](Sym n, std::string_view target) {
    const GemmSchedule schedule = select({.m = {128}, .n = n, .k = {384}}, target);
    return std::pair(schedule.tile.mr, schedule.nr());
  };
  EXPECT_EQ(select_shape(384, "x86-64-v3"), std::pair(6, 16));
  EXPECT_EQ(select_shape(make_dimension(), "x86-64-v3"), std::pair(6, 16));
  EXPECT_EQ(select_shape(24, "x86-64-v3"), std::pair(4, 24));
  EXPECT_EQ(select_shape(8, "x86-64-v3"), std::pair(12, 8));
  EXPECT_EQ(select_shape(384, "x86-64-v4"), std::pair(6, 64));
  EXPECT_EQ(select_shape(32, "x86-64-v4"), std::pair(12, 32));
}

TEST_F(Schedule, KBlocksAreEvenAndEqualOnEveryTarget) {
  for (const std::string_view target : kTargetNames) {
    EXPECT_EQ(select({.m = {128}, .n = 64, .k = {384}}, target).kc, 384);
    EXPECT_EQ(select({.m = {128}, .n = 64, .k = {1100}}, target).kc, 275);
    const GemmSchedule convolution = select({.m = {128}, .n = 64, .k = {3, 3, 256}}, target);
    EXPECT_EQ(convolution.k_block_counts, (Shape{3, 3, 1}));
  }
}

TEST_F(Schedule, PrefetchesOnlyWeightsThatExceedTheCache) {
  const GemmProblem problem{.m = {128}, .n = 384, .k = {384}};
  EXPECT_TRUE(select(problem).prefetches_rhs);
  Target large_cache = get_target("x86-64-v3");
  large_cache.caches.l2_bytes = 2 << 20;
  EXPECT_FALSE(select_gemm_schedule(problem, large_cache, GemmKind::kGeneral).prefetches_rhs);
}

TEST_F(Schedule, SkinnyGemmRunsForOneOrTwoRows) {
  const Sym m = make_dimension();
  const GemmSchedule skinny =
      select({.m = {m}, .n = 384, .k = {384}}, "x86-64-v3", GemmKind::kSkinny);
  EXPECT_EQ(skinny.condition, less_equal(m, 2));
  EXPECT_EQ(std::pair(skinny.tile.mr, skinny.nr()), std::pair(2, 32));
  EXPECT_EQ(select({.m = {m}, .n = 384, .k = {16}}, "x86-64-v3", GemmKind::kSkinny).condition, 0);
}

TEST_F(Schedule, SaturatingMicrokernelIsUsedOnlyWhereItIsExact) {
  EXPECT_TRUE(select(make_int8_problem(Saturation::kNone)).microkernel->saturates());
  EXPECT_FALSE(select(make_int8_problem(Saturation::kFrequent)).microkernel->saturates());
  GemmProblem rare = make_int8_problem(Saturation::kRare);
  EXPECT_EQ(select(rare).rhs_staging, RhsStaging::kSplitSaturatingSteps);
  EXPECT_EQ(select(rare, "x86-64-v3-vnni").rhs_staging, RhsStaging::kNone);
  EXPECT_FALSE(select(rare, "x86-64-v3", GemmKind::kSkinny).microkernel->saturates());
  rare.has_uniform_k_offsets = false;
  EXPECT_FALSE(select(rare).microkernel->saturates());
}

TEST_F(Schedule, DequantizedRhsIsStagedAndLightEpilogueIsFused) {
  const GemmProblem plain{.m = {128}, .n = 64, .k = {64}};
  EXPECT_EQ(select(plain).rhs_staging, RhsStaging::kNone);
  EXPECT_TRUE(select(plain).fuses_epilogue);
  const GemmProblem heavy{
      .m = {128}, .n = 64, .k = {64}, .rhs_node_count = 4, .epilogue_node_count = 20};
  EXPECT_EQ(select(heavy).rhs_staging, RhsStaging::kDecode);
  EXPECT_FALSE(select(heavy).fuses_epilogue);
}

TEST_F(Schedule, ShortKBatchesTheRowsOfAnImage) {
  EXPECT_TRUE(select({.m = {56, 56}, .n = 16, .k = {3, 3, 3}, .has_linear_rows = false})
                  .batches_outer_rows);
  EXPECT_FALSE(select({.m = {56, 56}, .n = 16, .k = {3, 3, 64}, .has_linear_rows = false})
                   .batches_outer_rows);
}

TEST_F(Schedule, LongSequencesShareKeyBlocksAmongQueryTiles) {
  const Target& target = get_target("x86-64-v3");
  EXPECT_EQ(select_attention_schedule(128, 128, target, GemmKind::kGeneral).query_tile_count, 1);
  EXPECT_EQ(select_attention_schedule(512, 512, target, GemmKind::kGeneral).query_tile_count, 4);
}

TEST_F(Schedule, LoopNestVectorizesInterleavesAndTransposes) {
  const Tensor input = make_buffer(DType::kF32);
  const Indices i = make_indices(Shape{100, 100});
  const auto select_loops = [&](Scalar value) {
    const Stage stage{i, 0, {make_buffer(DType::kF32), flatten_loop_indices(i), value}};
    return select_loop_schedule(stage, get_target("x86-64-v3"));
  };
  const LoopSchedule elementwise = select_loops(exp(input[{flatten_loop_indices(i)}]));
  ASSERT_EQ(elementwise.loops.size(), 1);
  EXPECT_EQ(elementwise.get_step(elementwise.loops[0]), 4 * 8);
  const LoopSchedule transposition = select_loops(input[{i[1] * 100 + i[0]}]);
  EXPECT_EQ(transposition.transposed_operands.size(), 1);
  EXPECT_TRUE(transposition.loops.back().has_overlapping_tail);
}

}  // namespace
}  // namespace lithe::target
