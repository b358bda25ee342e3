/* Test doubles for generated kernels. Tests rewrite the name's last digit, which is also the bias.
 */
#include <lithe/plugin.h>

static const char kName[] = "kernels with bias 0";

static int32_t add_bias(void* const* buffers, const int64_t* integers,
                        const LitheThreads* threads) {
  (void)threads;
  const int64_t bias = ((const volatile char*)kName)[sizeof kName - 2] - '0';
  for (int64_t i = 0; i < integers[0]; ++i) {
    ((int64_t*)buffers[0])[i] = ((const int64_t*)buffers[1])[i] + bias;
  }
  return 0;
}

static int32_t count_up_task(const void* closure, int64_t begin, int64_t end, void* scratch) {
  volatile int64_t* temporary = scratch;
  for (int64_t i = begin; i < end; ++i) {
    *temporary = i;
    ((int64_t*)closure)[i] = *temporary;
  }
  return 0;
}

static int32_t count_up(void* const* buffers, const int64_t* integers,
                        const LitheThreads* threads) {
  const int64_t n = integers[0];
  const LitheJob job = {sizeof job, count_up_task, buffers[0], n, 8, 100 * n, 8 * n};
  return threads->parallel_for(threads, &job);
}

static int32_t return_error(void* const* buffers, const int64_t* integers,
                            const LitheThreads* threads) {
  (void)buffers, (void)threads;
  return (int32_t)integers[0];
}

static int32_t spin_task(const void* closure, int64_t begin, int64_t end, void* scratch) {
  (void)closure, (void)scratch;
  for (volatile int64_t i = begin; i < end; ++i) {
  }
  return 0;
}

static int32_t spin(void* const* buffers, const int64_t* integers, const LitheThreads* threads) {
  (void)buffers;
  const LitheJob job = {sizeof job, spin_task, NULL, integers[0], 0, 64 * integers[0], 0};
  return threads->parallel_for(threads, &job);
}

static const LitheKernel kKernels[] = {add_bias, count_up, return_error, spin};
static const LithePlugin kPlugin = {sizeof kPlugin, LITHE_PLUGIN_ABI_VERSION, kName, 4, kKernels};

const LithePlugin* lithe_plugin_query(uint64_t host_abi_version) {
  (void)host_abi_version;
  return &kPlugin;
}
