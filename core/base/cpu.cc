#include "core/base/cpu.h"

#include <sys/auxv.h>

namespace lithe {

bool host_supports(std::string_view target) {
#if defined(__x86_64__)
  // These builtins also check, through XGETBV, that the operating system saves the wide registers.
  if (target == "x86-64-v4-vnni") {
    return __builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vnni");
  }
  if (target == "x86-64-v4") return __builtin_cpu_supports("x86-64-v4");
  if (target == "x86-64-v3-vnni") {
    return __builtin_cpu_supports("x86-64-v3") && __builtin_cpu_supports("avxvnni");
  }
  if (target == "x86-64-v3") return __builtin_cpu_supports("x86-64-v3");
  return target == "x86-64-v2" && __builtin_cpu_supports("x86-64-v2");
#elif defined(__aarch64__)
  if (target == "aarch64-dot") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return target == "aarch64";
#else
#error "Lithe runs on x86-64 and AArch64"
#endif
}

}  // namespace lithe
