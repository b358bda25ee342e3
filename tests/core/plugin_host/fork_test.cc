// A child that is forked while other threads load, run and free models can do the same.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/vm/assembly.h"

namespace lithe::assembly {
namespace {

// Has a kernel library, and calls the operators whose libraries lock internally.
Executable make_string_program() {
  Code code;
  code.emit(kOperator, {0U, Words{kConstantBit}, Words{o0}});
  code.emit(kOperator, {1U, Words{o0}, Words{o1}});
  code.emit(kReturn, {Words{o1}});
  const ValueType matches = make_tensor_type(kBool, {-1});
  Executable executable = add_test_kernels(make_program(code, {}, {matches}));
  executable.constants = {{kString, {1}, {}, {"ABBABAAABBBABAABABBBAAABABBAABBB"}}};
  executable.operator_sites = {{.domain = "lithe",
                                .name = "StringNormalizer",
                                .attributes = {{"case_change_action", std::string("LOWER")}},
                                .outputs = {make_tensor_type(kString, {-1})}},
                               {.domain = "lithe",
                                .name = "RegexFullMatch",
                                .attributes = {{"pattern", std::string(".*a.{3}")}},
                                .outputs = {matches}}};
  return executable;
}

bool run_match(const Model& model) { return run_model(model, {})[0].elements<bool>()[0]; }

TEST(Fork, DuringLoadsAndRunsLeavesTheChildUsable) {
  const Bytes artifact = serialize_artifact(make_string_program(), {});
  const auto load = [&] { return Model(artifact.view, {.trust = {"any"}}); };
  const Model shared = load();
  const std::jthread loader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(run_match(load()));
  });
  const std::jthread runner([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(run_match(shared));
  });
  for (int i = 0; i < 100; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // turns a deadlock into a failure
      _exit(run_match(shared) && run_match(load()) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace lithe::assembly
