// A replacement for the compiler library that simulates a compiler bug. It reports the precision
// option, and its initialization is slow enough for a test to fork during dlopen.
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "core/base/error.h"
#include "core/compiler/compiler.h"

[[gnu::constructor]] static void delay_loading() {
  if (const char* marker_path = std::getenv("LITHE_TEST_LOADING_MARKER")) {
    std::ofstream(marker_path).put('\n');
    usleep(300'000);
  }
}

void lithe_compile_model(const lithe::ModelSource& /*source*/, const lithe::CompileOptions& options,
                         lithe::Executable& /*executable*/) {
  lithe::fail_internal("simulated at precision {}",
                       options.precision == lithe::Precision::kHighest ? "highest" : "high");
}
