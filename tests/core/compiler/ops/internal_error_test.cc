// Code that recovers from an Error must let an InternalError through.
#include <gtest/gtest.h>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/onnx/dim_param_specialization.h"
#include "core/compiler/ops/table.h"

namespace lithe::ops {
namespace {

// Applies an If on a run-time condition, whose else branch calls `throw_error`.
Values apply_if(void (*throw_error)()) {
  Node node{.op = "If", .inputs = {make_value(make_tensor_type(DType::kBool, {}))}};
  node.graphs["then_branch"].import = [](const Values&) { return Values{integers({1}, {})}; };
  node.graphs["else_branch"].import = [=](const Values&) {
    throw_error();
    return Values();
  };
  return ops::apply(node);
}

// Specializes a body that divides by a dynamic extent, and that calls `throw_error` when its
// same-named dimensions are unified.
Values specialize(void (*throw_error)()) {
  Values parameters;
  for (int k = 0; k < 2; ++k) {
    parameters.push_back(make_value({.extents = {std::nullopt}}));
    parameters.back()->dimension_names = {"n"};
  }
  return importer::specialize_equal_dim_params(parameters, [&](const Values& x) {
    if (x[0].shape() == x[1].shape()) throw_error();
    return Values{map(x[0].shape(), [&](Index i) { return x[0][{i[0] / x[1].shape()[0]}]; })};
  });
}

class InternalErrorTest : public testing::Test {
  Context context_;
  Block block_;
  BlockScope scope_{block_};
};

TEST_F(InternalErrorTest, IfRecoversOnlyFromError) {
  EXPECT_EQ(apply_if([] { fail("ill-typed"); }).size(), 1U);
  EXPECT_THROW(apply_if([] { fail_internal("bug"); }), InternalError);
}

TEST_F(InternalErrorTest, DimParamSpecializationRecoversOnlyFromError) {
  EXPECT_EQ(specialize([] { fail("ill-typed"); }).size(), 1U);
  EXPECT_THROW(specialize([] { fail_internal("bug"); }), InternalError);
}

TEST_F(InternalErrorTest, DelegatingToAnUnknownOperatorIsInternal) {
  EXPECT_THROW(apply_as({.op = "Relu"}, "Unknown", {}), InternalError);
}

}  // namespace
}  // namespace lithe::ops
