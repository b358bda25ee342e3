// `compile_lowered MODEL OUT` compiles with AVX-512's vectors and tiles, but into AVX2
// instructions. No emulator has AVX-512, so this is how a machine without it tests that schedule.
#include <array>

#include "core/compiler/target/target.h"
#include "tools/driver/driver.h"

namespace lithe::target {

std::vector<const Target*> find_lowered_targets(std::span<const std::string> /*names*/) {
  const auto targets = find_targets(std::to_array<std::string>({"x86-64-v4", "x86-64-v3"}));
  static Target lowered = *targets[1];
  lowered.vector_bytes = targets[0]->vector_bytes;
  lowered.register_count = targets[0]->register_count;
  lowered.extensions = lowered.extensions.first(1);  // an intrinsic has one vector width
  return {&lowered};
}

}  // namespace lithe::target

int main(int argument_count, char** arguments) {
  if (argument_count != 3) return 2;
  lithe::Executable executable;
  lithe_compile_model(lithe::open_model(arguments[1]), {}, executable);
  lithe::write_artifact(executable, arguments[2], {.key = lithe::load_signing_key({})});
}
