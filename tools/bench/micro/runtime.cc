// Runtime overheads: an API call, an instruction, a plugin call and a fork-join.
#include <benchmark/benchmark.h>

#include <chrono>
#include <ctime>
#include <thread>

#include "core/base/thread_pool.h"
#include "tests/vm/assembly.h"
#include "tools/driver/driver.h"

namespace lithe::assembly {
namespace {

constexpr std::int64_t kIterationCount = 1000;

// Times calls through the C API. `per_item` is the time of one of the `item_count` items in a call.
void time_calls(benchmark::State& state, const Model& model, const Handle& input,
                std::int64_t item_count) {
  for ([[maybe_unused]] auto iteration : state) {
    LitheValue* output = nullptr;
    throw_on_failure(
        lithe_model_run(model.get(), nullptr, Handle::raw({&input, 1}), 1, &output, 1));
    lithe_value_release(output);
  }
  using benchmark::Counter;
  state.counters["per_item"] = Counter(static_cast<double>(item_count),
                                       Counter::kIsIterationInvariantRate | Counter::kInvert);
}

// Times one iteration of a loop, whose input is a vector of four float32.
void time_loop_iterations(benchmark::State& state, const std::function<void(Code&)>& body,
                          const std::function<void(Executable&)>& finish_executable) {
  const ValueType vector = make_tensor_type(kF32, {-1});
  Code code;
  code.emit_loop(i0, code[kIterationCount], [&] { body(code); });
  code.emit(kReturn, {Words{o0}});
  Executable executable = make_program(code, {vector}, {vector});
  finish_executable(executable);
  const std::array<float, 4> x{};
  time_calls(state, load_model(executable, {.plugin_path = {LITHE_EXAMPLE_PLUGINS}}),
             Handle::wrap(LITHE_FLOAT32, Ints{4}, x.data()), kIterationCount);
}

void one_operator_model(benchmark::State& state) {
  const std::string_view text = "entry main(x: float32[n]) -> float32[n] { Relu(x) }";
  const ModelSource source{.format = ModelSource::Format::kText,
                           .contents = copy_bytes(std::as_bytes(std::span(text)))};
  const Bytes artifact =
      compile_to_memory(source, {.compile = {.targets = {"host"}}}, Signing::kUnsigned);
  const std::array<float, 16> x{};
  time_calls(state, Model(artifact.view, {.trust = {"any"}}),
             Handle::wrap(LITHE_FLOAT32, Ints{16}, x.data()), 1);
}
BENCHMARK(one_operator_model);

// The entire call: the shape function, the output allocation and the operator.
void plugin_call(benchmark::State& state, const char* name) {
  time_loop_iterations(
      state, [](Code& code) { code.emit(kOperator, {0U, Words{o0}, Words{o1}}); },
      [&](Executable& executable) {
        executable.operator_sites = {{.domain = "com.example",
                                      .name = name,
                                      .attributes = {{"factor", 2.0F}},
                                      .outputs = {make_tensor_type(kF32, {-1})}}};
      });
}
BENCHMARK_CAPTURE(plugin_call, c, "Scale");
BENCHMARK_CAPTURE(plugin_call, cpp_data_dependent, "Above");

void allocation_and_kernel_call(benchmark::State& state) {
  time_loop_iterations(
      state,
      [](Code& code) {
        code.emit(kAlloc, {o1, kI64, Words{code[1]}});
        code.emit(kKernel, {kAddBias + 0U, Words{o1, o0}, Words(2, code[0]), Words{code[1]}});
      },
      [](Executable& executable) { executable = add_test_kernels(executable); });
}
BENCHMARK(allocation_and_kernel_call);

void function_call(benchmark::State& state) {
  Code identity;
  identity.emit(kReturn, {Words{o0}});
  time_loop_iterations(
      state,
      [](Code& code) {
        code.emit(kClosure, {o1, 1U, Words{}});
        code.emit(kCall, {o1, Words{o0}, Words{o0}});
      },
      [&](Executable& executable) {
        executable.functions.push_back(identity.make_function("f", 1));
      });
}
BENCHMARK(function_call);

// Each work item is about 50 ns of dependent additions, and its declared cost matches.
void run_dependent_additions(ThreadPoolContext& context, std::int64_t item_count) {
  const LitheTask task = [](const void*, std::int64_t begin, std::int64_t end, void*) {
    double sum = 0;
    for (std::int64_t i = 0; i < 100 * (end - begin); ++i) sum += 1.5;
    benchmark::DoNotOptimize(sum);
    return 0;
  };
  const LitheJob job{sizeof job, task, nullptr, item_count, 0, item_count * 50 * 64, 0};
  context.parallel_for(&context, &job);
}

// The fork-join overhead is the time on N threads minus 1/N of the time on one.
void fork_and_join(benchmark::State& state) {
  ThreadPoolContext context(static_cast<int>(state.range(1)));
  for ([[maybe_unused]] auto iteration : state) run_dependent_additions(context, state.range(0));
}
BENCHMARK(fork_and_join)
    ->ArgNames({"items", "threads"})
    ->ArgsProduct({{64, 128, 256, 4096}, {1, get_default_thread_count()}})
    ->UseRealTime();

// The CPU time that a worker spends after its last job.
void time_to_sleep(benchmark::State& state) {
  const auto get_worker_cpu_seconds = [] {
    timespec process{};
    timespec caller{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &caller);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &process);
    return static_cast<double>(process.tv_sec - caller.tv_sec) +
           1e-9 * static_cast<double>(process.tv_nsec - caller.tv_nsec);
  };
  ThreadPoolContext context(2);
  for ([[maybe_unused]] auto iteration : state) {
    const double before = get_worker_cpu_seconds();
    run_dependent_additions(context, 64);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    state.SetIterationTime(get_worker_cpu_seconds() - before);
  }
}
BENCHMARK(time_to_sleep)->UseManualTime()->Iterations(50)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace lithe::assembly
