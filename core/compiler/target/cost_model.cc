#include "core/compiler/target/cost_model.h"

#include <algorithm>

namespace lithe::target {
namespace {

// A transform loads, computes and stores each vector of each point.
constexpr double kTransformCost = 7;
constexpr double kGatherCostPerElement = 2;
// Weights that exceed the caches arrive at 10 bytes a cycle, so a vector takes 6 cycles.
constexpr double kWeightStreamingCost = 12;
// The load-time expansion of a vector of weights, amortized over some tens of runs.
constexpr double kWeightExpansionCost = 4;
constexpr double kMinWinogradSpeedup = 1.25;
// Each row of a tile also broadcasts an lhs element, which a narrow tile amortizes less.
constexpr double kBroadcastCost = 0.25;

}  // namespace

double estimate_register_tile_cost(double tile_count, int nr_vectors) {
  return tile_count * (nr_vectors + kBroadcastCost);
}

double estimate_winograd_cost(const WinogradProblem& problem) {
  const double cost_per_weight_vector = std::max(problem.tile_count, kWeightStreamingCost) +
                                        (problem.expands_weights ? kWeightExpansionCost : 0);
  const double gemm_cost = cost_per_weight_vector * problem.k * problem.panel_count;
  const double transform_cost = problem.tile_count * kTransformCost *
                                problem.transformed_axis_count *
                                (problem.input_vector_count + problem.panel_count);
  return problem.point_count * (gemm_cost + transform_cost) +
         problem.gathered_element_count * kGatherCostPerElement;
}

double get_winograd_threshold(double direct_cost) { return direct_cost / kMinWinogradSpeedup; }

}  // namespace lithe::target
