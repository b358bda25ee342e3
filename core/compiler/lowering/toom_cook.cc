#include "core/compiler/lowering/toom_cook.h"

#include <cmath>
#include <optional>

namespace lithe::lowering {
namespace {

using ir::Scalar;
using Scalars = std::vector<Scalar>;
using Polynomial = std::vector<double>;  // lowest power first

// The multiples of 1/16 whose pairs ±p amplify rounding errors least. Their low powers are exact in
// float32. In two dimensions, the usual 1 and 2 would make the maximum error four times as large.
std::vector<double> get_point_magnitudes(std::size_t count) {
  if (count == 4) return {1};
  if (count == 6) return {0.6875, 1.5};
  return {1, 2, 0.5};
}

// The finite points: 0, p, -p, ...
std::vector<double> get_finite_points(std::size_t count) {
  std::vector<double> points{0};
  for (const double point : get_point_magnitudes(count))
    points.insert(points.end(), {point, -point});
  return points;
}

// The product of (x - point) over all points except the one at index `skipped`.
Polynomial make_vanishing_polynomial(const std::vector<double>& points, std::size_t skipped) {
  Polynomial product{1};
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (i == skipped) continue;
    product.insert(product.begin(), 0);
    for (std::size_t power = 0; power + 1 < product.size(); ++power) {
      product[power] -= points[i] * product[power + 1];
    }
  }
  return product;
}

// The sum of weights[i] * values[i], for every `step`-th i from `first`.
Scalar compute_weighted_sum(const Polynomial& weights, const Scalars& values, std::size_t first,
                            std::size_t step) {
  std::optional<Scalar> sum;
  // Starting from a weight of 1 saves a multiplication.
  for (const bool is_unit : {true, false}) {
    for (std::size_t i = first; i < weights.size(); i += step) {
      if (weights[i] == 0 || (weights[i] == 1) != is_unit) continue;
      if (!sum) {
        sum = values[i] * weights[i];
      } else {
        sum = is_unit ? *sum + values[i] : mul_add(values[i], weights[i], *sum);
      }
    }
  }
  return sum.value_or(0);
}

Polynomial compute_powers(double point, std::size_t count, double scale) {
  Polynomial powers{scale};
  while (powers.size() < count) powers.push_back(powers.back() * point);
  return powers;
}

// The rows of a transform for the points 0, p, -p, ... The row for -p is that for p with its odd
// coefficients negated, so both share the sums of the even and of the odd terms.
template <class Row>
Scalars evaluate_at_finite_points(const Scalars& values, std::size_t count, Row get_row) {
  Scalars results{compute_weighted_sum(get_row(0), values, 0, 1)};
  for (std::size_t i = 1; i + 1 < count; i += 2) {
    Polynomial weights = get_row(i);
    const Scalar even = compute_weighted_sum(weights, values, 0, 2);
    // Factoring out the last odd weight saves a multiplication, since the final steps are FMAs.
    const double scale = weights[weights.size() / 2 * 2 - 1];
    for (double& weight : weights) weight /= scale;
    const Scalar odd = compute_weighted_sum(weights, values, 1, 2);
    results.push_back(scale == 1 ? even + odd : mul_add(odd, scale, even));
    results.push_back(scale == 1 ? even - odd : mul_add(odd, -scale, even));
  }
  return results;
}

}  // namespace

Scalars transform_inputs(const Scalars& inputs) {
  const std::vector<double> points = get_finite_points(inputs.size());
  Scalars results = evaluate_at_finite_points(
      inputs, inputs.size(), [&](std::size_t i) { return make_vanishing_polynomial(points, i); });
  results.push_back(
      compute_weighted_sum(make_vanishing_polynomial(points, points.size()), inputs, 0, 1));
  return results;
}

Scalars transform_weights(const Scalars& taps, std::size_t point_count) {
  const std::vector<double> finite = get_finite_points(point_count);
  Scalars results = evaluate_at_finite_points(taps, point_count, [&](std::size_t i) {
    double denominator = 1;
    for (const double other : finite) denominator *= other == finite[i] ? 1 : finite[i] - other;
    return compute_powers(finite[i], taps.size(), 1 / denominator);
  });
  results.push_back(taps.back());
  return results;
}

Scalars transform_outputs(const Scalars& products, std::size_t output_count) {
  const std::vector<double> points = get_finite_points(products.size());
  Scalars results;
  for (std::size_t power = 0; power < output_count; ++power) {
    Scalars terms;
    Polynomial weights;
    for (std::size_t i = 1; i + 1 < products.size(); i += 2) {
      terms.push_back(power % 2 == 0 ? products[i] + products[i + 1]
                                     : products[i] - products[i + 1]);
      weights.push_back(std::pow(points[i], power));
    }
    terms.insert(terms.end(), {products.front(), products.back()});
    weights.insert(weights.end(), {power == 0 ? 1.0 : 0.0, power + 1 == output_count ? 1.0 : 0.0});
    results.push_back(compute_weighted_sum(weights, terms, 0, 1));
  }
  return results;
}

}  // namespace lithe::lowering
