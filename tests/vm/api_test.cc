// The C API: signatures, values at the API boundary, limits, threads and memory.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include "core/base/error.h"
#include "tests/vm/assembly.h"
#include "vm/model.h"

namespace {
std::atomic<std::int64_t> allocation_count = 0;
}  // namespace

// The linker sends the runtime's calls of `operator new`, `aligned_alloc` and `mmap` here.
// NOLINTBEGIN(*-identifier-naming)
extern "C" {
void* __real__Znwm(std::size_t);
void* __real_aligned_alloc(std::size_t, std::size_t);
void* __real_mmap(void*, std::size_t, int, int, int, off_t);
void* __wrap__Znwm(std::size_t size) { return ++allocation_count, __real__Znwm(size); }
void* __wrap_aligned_alloc(std::size_t alignment, std::size_t size) {
  return ++allocation_count, __real_aligned_alloc(alignment, size);
}
void* __wrap_mmap(void* at, std::size_t size, int access, int flags, int file, off_t offset) {
  return ++allocation_count, __real_mmap(at, size, access, flags, file, offset);
}
}
// NOLINTEND(*-identifier-naming)

// The layout of version 1, which may only grow.
static_assert(sizeof(LitheJob) == 56 && sizeof(LitheTensor) == 40 && sizeof(LitheShape) == 24);
static_assert(offsetof(LithePlugin, operators) == 48 && offsetof(LitheOperator, release) == 64);
static_assert(offsetof(LitheShapes, output) == 72 && offsetof(LitheCall, make_string) == 64);
static_assert(offsetof(LitheNode, output_count) == 40 && offsetof(LitheAttribute, value) == 16);
static_assert(offsetof(LitheType, constructors) == 80 && offsetof(LitheEntry, outputs) == 48);
static_assert(offsetof(LitheModelInfo, signer) == 64 && offsetof(LitheProfileEvent, bytes) == 56);
static_assert(offsetof(LitheLoadOptions, plugin_path) == 40);
static_assert(offsetof(LitheRunOptions, output_buffers) == 64);

namespace lithe::assembly {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = ValueType::Kind;

constexpr std::int64_t kMegabyte = 1 << 20;

Model load_identity_model(const ValueType& type, std::vector<DataType> data_types = {}) {
  Code code;
  code.emit(kReturn, {Words{o0}});
  Executable executable = make_program(code, {type}, {type});
  executable.data_types = std::move(data_types);
  return load_model(executable);
}

// Fills a vector of x0 elements, and returns all of it or only its last element.
enum class Result { kAll, kLast };
Executable make_count_up_program(Result result) {
  Code code;
  code.emit(kReadInt, {i0, o0, code[0]});
  code.emit(kAlloc, {o1, kI64, Words{i0}});
  code.emit(kKernel, {kCountUp + 0U, Words{o1}, Words{code[0]}, Words{i0}});
  if (result == Result::kLast) {
    code.emit(kAdd, {i0, i0, code[-1]});
    code.emit(kMul, {i0, i0, code[8]});
    code.emit(kView, {o1, o1, i0, kI64, Words{code[1]}});
  }
  code.emit(kReturn, {Words{o1}});
  return add_test_kernels(make_program(code, {make_integer_type()}, {make_vector_type()}));
}

LitheStatus run_for_status(const Model& model, std::int64_t input, const LitheRunOptions& options) {
  try {
    run_model(model, {wrap(input)}, options);
  } catch (const StatusError& error) {
    return error.status();
  }
  return LITHE_OK;
}

std::int64_t read_resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
#ifdef __SANITIZE_THREAD__
  pages /= 5;  // TSan allocates four shadow pages per page
#endif
  return pages * getpagesize();
}

TEST(Signature, DescribesEntriesTypesAndMetadata) {
  Code code;
  code.emit(kReturn, {Words{o0}});
  ValueType matrix = make_tensor_type(kF32, {-1, 3});
  matrix.shape[0].name = "batch";
  const ValueType tree{.kind = Kind::kData};
  Executable executable =
      make_program(code, {{.kind = Kind::kSequence, .children = {matrix}}}, {tree});
  executable.data_types = {{"Tree", {{"Leaf"}, {"Node", {tree, tree}}}}};
  executable.entries.push_back(executable.entries[0]);
  executable.entries[1].name = "other";
  executable.metadata = {{"author", "someone"}};
  const Model model = load_model(executable, {.threads = 3});

  EXPECT_EQ(model.info().threads, 3);
  EXPECT_EQ(view_of(model.info().metadata_values[0]), "someone");
  EXPECT_EQ(model.find_entry("other"), 1);
  EXPECT_EQ(get_error_message([&] { (void)model.find_entry("no"); }),
            "there is no entry 'no'; the model has 'main', 'other'");
  const LitheType& input = *model.entries()[0]->inputs[0]->type;
  EXPECT_EQ(input.kind, LITHE_SEQUENCE);
  EXPECT_STREQ(input.text.text, "sequence<float32[batch, 3]>");
  EXPECT_THAT(Ints(input.children[0]->extents, input.children[0]->extents + 2), ElementsAre(-1, 3));
  EXPECT_STREQ(input.children[0]->dimension_names[0].text, "batch");
  const LitheType* output = model.entries()[0]->outputs[0]->type;
  EXPECT_STREQ(output->constructors[1]->name.text, "Node");
  EXPECT_EQ(output->constructors[1]->fields[1], output);
}

TEST(Inputs, AreCheckedAgainstTheirTypes) {
  const auto get_error = [](const ValueType& type, const std::vector<Handle>& inputs) {
    return get_error_message([&] {
      run_model(load_identity_model(type, {{"Maybe", {{"No"}, {"Yes", {make_integer_type()}}}}}),
                inputs);
    });
  };
  const Ints three{1, 2, 3};
  const Handle vector = wrap(three);
  const std::vector<Handle> two{vector, vector};
  EXPECT_EQ(get_error(make_tensor_type(kF32, {-1}), {vector}),
            "input 'x0' has the wrong dtype: it is int64[3], expected float32[?]");
  EXPECT_THAT(get_error(make_integer_type(), {vector}), HasSubstr("wrong rank"));
  EXPECT_THAT(get_error(make_tensor_type(kI64, {4}), {vector}), HasSubstr("wrong size"));
  EXPECT_THAT(get_error(make_vector_type(), {Handle::tuple(two)}),
              HasSubstr("a tuple of 2 fields"));
  EXPECT_THAT(get_error(make_vector_type(), {Handle()}), HasSubstr("input 'x0' is missing"));
  EXPECT_THAT(get_error(make_vector_type(), two), HasSubstr("input_count is 2, expected 1 ('x0')"));
  EXPECT_THAT(
      get_error({.kind = Kind::kOptional, .children = {make_vector_type()}}, {Handle::tuple(two)}),
      HasSubstr("expected optional<int64[?]>"));
  EXPECT_THAT(
      get_error({.kind = Kind::kTuple, .children = {make_vector_type(), make_integer_type()}},
                {Handle::tuple(two)}),
      HasSubstr("a nested value is int64[3], expected int64[]"));
  EXPECT_THAT(get_error({.kind = Kind::kData}, {Handle::tuple({}, 2)}),
              HasSubstr("tag 2, expected Maybe"));
  EXPECT_THAT(get_error({.kind = Kind::kData}, {Handle::tuple({}, 1)}), HasSubstr("0 fields"));
  EXPECT_EQ(get_error({.kind = Kind::kSequence, .children = {{.dtype = kI64, .any_rank = true}}},
                      {Handle::tuple(two)}),
            "");
}

TEST(Inputs, InvalidWrapArgumentsAreRejected) {
  const Ints data{1, 2};
  const auto get_error = [](int dtype, const Ints& shape, const void* memory) {
    return get_error_message([&] { Handle::wrap(dtype, shape, memory); });
  };
  EXPECT_THAT(get_error(14, {1}, data.data()), HasSubstr("dtype 14 is not a valid LitheDType"));
  EXPECT_THAT(get_error(LITHE_INT64, {-1}, data.data()), HasSubstr("extent"));
  EXPECT_THAT(get_error(LITHE_INT64, Ints(33, 1), data.data()), HasSubstr("rank is 33"));
  EXPECT_THAT(get_error(LITHE_INT64, {1}, nullptr), HasSubstr("`data` is null"));
  EXPECT_THAT(get_error(LITHE_INT64, {1}, reinterpret_cast<const char*>(data.data()) + 1),
              HasSubstr("aligned"));
  EXPECT_THAT(to_ints(run_model(load_model(make_add_bias_program()),
                                {Handle::wrap(LITHE_INT64, Ints{0}, nullptr)})[0]),
              ElementsAre());
}

TEST(Options, OlderAndNewerStructSizesAreAccepted) {
  const Model model = load_identity_model(make_integer_type());
  const std::int64_t number = 5;
  const Handle input = wrap(number);
  struct {
    LitheRunOptions options;
    std::int64_t newer;
  } extended{{.size = sizeof extended}, 0};
  const auto call = [&] {
    LitheValue* output = nullptr;
    const LitheStatus status =
        lithe_model_run(model.get(), &extended.options, Handle::raw({&input, 1}), 1, &output, 1);
    EXPECT_EQ(Handle(output).get() != nullptr, status == LITHE_OK);
    return status;
  };
  EXPECT_EQ(call(), LITHE_OK);
  extended.newer = 1;
  EXPECT_EQ(call(), LITHE_FAILED);
  extended.options = {.size = offsetof(LitheRunOptions, memory_limit_bytes),
                      .memory_limit_bytes = 1};
  EXPECT_EQ(call(), LITHE_OK);
  extended.options.size = 0;
  EXPECT_EQ(call(), LITHE_FAILED);
}

TEST(Outputs, DoNotAliasAndOutliveTheModel) {
  for (const std::int64_t count : {3, 3000}) {
    Code code;
    code.emit(kAlloc, {o1, kI64, Words{code[count]}});
    code.emit(kKernel, {kAddBias + 0U, Words{o1, o0}, Words(2, code[0]), Words{code[count]}});
    code.emit(kReturn, {Words{o0, kConstantBit, o1, o1}});
    Executable executable = add_test_kernels(
        make_program(code, {make_vector_type()}, std::vector(4, make_vector_type())));
    executable.constants = {make_host_vector(Ints(count, 9))};
    const Ints input(count, 1);
    std::vector<Handle> first;
    std::vector<Handle> second;
    {
      const Model model = load_model(executable);
      first = run_model(model, {wrap(input)});
      for (std::size_t i = 0; i < 3; ++i) std::ranges::fill(first[i].elements<std::int64_t>(), -1);
      second = run_model(model, {wrap(input)});
    }
    EXPECT_EQ(to_ints(first[2]), Ints(count, -1));
    EXPECT_EQ(to_ints(first[3]), Ints(count, 2));
    EXPECT_EQ(to_ints(second[0]), Ints(count, 1));
    EXPECT_EQ(to_ints(second[1]), Ints(count, 9));
  }
}

TEST(Outputs, OwnTheirStrings) {
  std::string text("caf\xc3\xa9\0!", 7);
  const LitheString string{text.size(), text.data()};
  const std::array<const LitheString*, 2> elements{&string, nullptr};
  const Handle output = run_model(load_identity_model(make_tensor_type(kString, {2})),
                                  {Handle::wrap(LITHE_STRING, Ints{2}, elements.data())})[0];
  const std::string original = std::exchange(text, std::string(7, '-'));
  EXPECT_EQ(view_of(*output.elements<const LitheString*>()[0]), original);
  EXPECT_STREQ(output.elements<const LitheString*>()[1]->text, "");
}

// The memory limit is too low for a copy of either buffer.
TEST(Buffers, AreReadAndWrittenInPlace) {
  const Ints input(100'000, 4);
  const Ints result(input.size());
  const Handle buffer = wrap(result);
  const auto outputs =
      run_model(load_model(make_add_bias_program()), {wrap(input)},
                {.memory_limit_bytes = 4096, .output_buffers = Handle::raw({&buffer, 1})});
  EXPECT_EQ(outputs[0].get(), buffer.get());
  EXPECT_TRUE(result == Ints(input.size(), 5));
}

TEST(Buffers, MayOverlapInputsButMustMatchTheResultType) {
  const Model model = load_model(make_add_bias_program());
  const Ints memory{1, 2, 3, 0};
  const Handle input = Handle::wrap(LITHE_INT64, Ints{3}, memory.data());
  const Handle shifted = Handle::wrap(LITHE_INT64, Ints{3}, memory.data() + 1);
  run_model(model, {input}, {.output_buffers = Handle::raw({&shifted, 1})});
  EXPECT_THAT(memory, ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(get_error_message([&] {
              run_model(model, {wrap(Ints{1})}, {.output_buffers = Handle::raw({&shifted, 1})});
            }),
            "output 'y0' is int64[1], but its buffer is int64[3]");
}

TEST(Limits, StopLoopsAndLongKernelsAndModelRemainsUsable) {
  Code loop;
  loop.emit(kReadInt, {i0, o0, loop[0]});
  Code kernel = loop;
  loop.emit_loop(i1, i0, [] {});
  kernel.emit(kKernel, {kSpin + 0U, Words{}, Words{}, Words{i0}});
  for (Code* code : {&loop, &kernel}) {
    code->emit(kReturn, {Words{o0}});
    for (const int threads : {1, 3}) {
      const Model model = load_model(
          add_test_kernels(make_program(*code, {make_integer_type()}, {make_integer_type()})),
          {.threads = threads});
      constexpr std::int64_t kUnreachableCount = std::int64_t{1} << 50;
      EXPECT_EQ(run_for_status(model, kUnreachableCount, {.timeout_ns = 1'000'000}),
                LITHE_TIMED_OUT);
      int poll_count = 0;
      const auto cancel_on_third_poll = [](void* count) -> std::int32_t {
        return ++*static_cast<int*>(count) == 3;
      };
      EXPECT_EQ(run_for_status(model, kUnreachableCount,
                               {.context = &poll_count, .should_cancel = cancel_on_third_poll}),
                LITHE_CANCELLED);
      EXPECT_EQ(poll_count, 3);
      EXPECT_EQ(run_for_status(model, 1'000'000, {}), LITHE_OK);
    }
  }
}

TEST(Limits, StopTheAllocationAndTheExportOfManyStrings) {
  for (const bool is_exported : {false, true}) {
    Code code;
    code.emit(kReadInt, {i0, o0, code[0]});
    code.emit(kAlloc, {o1, kString, Words{i0}});
    code.emit(kReturn, {Words{is_exported ? o1 : o0}});
    const Model model =
        load_model(make_program(code, {make_integer_type()}, {make_integer_type()}));
    int poll_count = 0;
    const auto cancel_on_fifth_poll = [](void* count) -> std::int32_t {
      return ++*static_cast<int*>(count) == 5;
    };
    // Clearing 100,000 strings polls only once.
    EXPECT_EQ(
        run_for_status(
            model, is_exported ? 100'000 : 1'000'000,
            {.context = &poll_count, .should_cancel = cancel_on_fifth_poll, .poll_interval_ns = 1}),
        LITHE_CANCELLED);
  }
}

TEST(Limits, CapMemory) {
  const Model model = load_model(make_count_up_program(Result::kLast));
  EXPECT_EQ(run_for_status(model, kMegabyte / 8 - 1000, {.memory_limit_bytes = kMegabyte}),
            LITHE_OK);
  EXPECT_EQ(run_for_status(model, kMegabyte / 8, {.memory_limit_bytes = kMegabyte}),
            LITHE_OUT_OF_MEMORY);
  EXPECT_THAT(lithe_last_error(), HasSubstr("memory limit of 1048576 bytes"));
  EXPECT_EQ(run_for_status(model, kMegabyte / 8, {}), LITHE_OK);
}

TEST(Errors, AnInternalErrorBecomesAStatusAndAMessage) {
  const Model model = load_model(make_count_up_program(Result::kLast));
  const auto throw_internal_error = [](void*, const LitheProfileEvent*) {
    fail_internal("invariant {}", 7);
  };
  EXPECT_EQ(run_for_status(model, 1, {.on_profile = throw_internal_error}), LITHE_FAILED);
  EXPECT_STREQ(lithe_last_error(), "internal error: invariant 7");
  EXPECT_EQ(run_for_status(model, 1, {}), LITHE_OK);
}

TEST(Profile, ReportsEachKernel) {
  std::vector<LitheProfileEvent> events;
  const auto record = [](void* list, const LitheProfileEvent* event) {
    static_cast<decltype(events)*>(list)->push_back(*event);
  };
  const Model model = load_model(make_count_up_program(Result::kLast));
  run_model(model, {wrap(5000)}, {.context = &events, .on_profile = record});
  ASSERT_EQ(events.size(), 1);
  EXPECT_STREQ(events[0].nodes, "Range 'up'");
  EXPECT_EQ(events[0].flops, 500'000);
  EXPECT_EQ(events[0].bytes, 40'000);
  EXPECT_GT(events[0].duration_ns, 0);
}

TEST(Memory, ASteadyRunAllocatesOnlyItsOutputsHandle) {
  for (const std::int64_t count : {1L, 10'000L, 6 * kMegabyte}) {
    for (const Result result : {Result::kAll, Result::kLast}) {
      const Model model = load_model(make_count_up_program(result));
      const Handle input = wrap(count);
      std::int64_t allocations = 0;
      for (int iteration = 0; iteration < 4; ++iteration) {
        const std::int64_t before = allocation_count;
        LitheValue* output = nullptr;
        lithe_model_run(model.get(), nullptr, Handle::raw({&input, 1}), 1, &output, 1);
        allocations = allocation_count - before;
        EXPECT_EQ(Handle(output).elements<std::int64_t>().back(), count - 1);
      }
      EXPECT_EQ(allocations, 1) << count;
    }
  }
}

TEST(Memory, StaysFlatOverRandomShapes) {
  const Model model = load_model(make_count_up_program(Result::kAll), {.threads = 1});
  const auto run_repeatedly = [&](int runs) {
    std::mt19937 random(runs);
    for (int i = 0; i < runs; ++i)
      run_model(model, {wrap(random() % (std::int64_t{1} << random() % 19))});
    return read_resident_bytes();
  };
  const std::int64_t warm = run_repeatedly(1000);
  EXPECT_LT(run_repeatedly(10'000), warm + 4 * kMegabyte);
}

TEST(Memory, IsReleasedAfterAnOutlierRun) {
  for (const Result result : {Result::kAll, Result::kLast}) {
    const Model model = load_model(make_count_up_program(result));
    run_model(model, {wrap(1000)});
    const std::int64_t before = read_resident_bytes();
    run_model(model, {wrap(200 * kMegabyte / 8)});
    EXPECT_LT(read_resident_bytes(), before + 4 * kMegabyte);
  }
}

TEST(Memory, OfManySmallObjectsIsReleased) {
  Code code;
  code.emit(kReadInt, {i0, o0, code[0]});
  code.emit(kTuple, {o1, 0U, Words{}});
  code.emit_loop(i1, i0, [&] { code.emit(kTuple, {o1, 0U, Words{o1}}); });
  code.emit(kReturn, {Words{o0}});
  const Model model = load_model(make_program(code, {make_integer_type()}, {make_integer_type()}));
  const std::int64_t before = read_resident_bytes();
  run_model(model, {wrap(200 * kMegabyte / 64)});
  EXPECT_LT(read_resident_bytes(), before + 64 * kMegabyte);
}

// Adds an initializer that reads every constant from `first_index` on, and returns nothing.
void add_initializer(Executable& executable, Word first_index) {
  Code code;
  for (Word index = first_index; index < executable.constants.size(); ++index) {
    code.emit(kReadInt, {i0, kConstantBit | index, code[0]});
  }
  code.emit(kReturn, {Words{}});
  executable.initializer = executable.functions.size();
  executable.functions.push_back(code.make_function("initializer", 0));
}

TEST(Memory, OfConstantsThatOnlyTheInitializerReadsIsReleased) {
  constexpr std::int64_t kTotalBytes = 24 * kMegabyte;
  for (const std::int64_t constant_bytes : {kTotalBytes / 2, std::int64_t{4000}}) {
    Code code;
    code.emit(kReturn, {Words{kConstantBit}});
    Executable executable = make_program(code, {}, {make_vector_type()});
    executable.constants = {make_host_vector({-1})};
    for (std::int64_t i = 0; i < kTotalBytes / constant_bytes; ++i) {
      executable.constants.push_back(make_host_vector(Ints(constant_bytes / 8, i)));
    }
    add_initializer(executable, 1);
    const Bytes file = serialize_artifact(executable, {.compression = Compression::kNone});
    Artifact artifact = read_artifact(file.view, {.trust = "any"});
    std::vector<const std::byte*> addresses;
    addresses.reserve(artifact.executable.constants.size());
    for (const HostTensor& constant : artifact.executable.constants)
      addresses.push_back(constant.data.view.data());
    std::byte* weights = const_cast<std::byte*>(std::ranges::min(addresses));
    const auto count_resident_pages = [&] {
      std::vector<unsigned char> pages(kTotalBytes / getpagesize());
      EXPECT_EQ(mincore(weights, kTotalBytes, pages.data()), 0);
      return std::ranges::count_if(pages, [](unsigned char flags) { return (flags & 1U) != 0; });
    };
    EXPECT_EQ(count_resident_pages(), kTotalBytes / getpagesize());
    const LitheModel model(std::move(artifact), {}, 1);
    EXPECT_LE(count_resident_pages(), 2) << constant_bytes;
    EXPECT_EQ(*reinterpret_cast<const std::int64_t*>(addresses[0]), -1);
  }
}

TEST(Memory, AReleasedConstantDoesNotClearAnEqualAttribute) {
  Ints pool(5000);
  std::iota(pool.begin(), pool.end(), 1);
  Code code;
  code.emit(kOperator, {0U, Words{o0}, Words{o1}});
  code.emit(kReturn, {Words{o1}});
  const ValueType features = make_tensor_type(kF32, {1, 1});
  Executable executable = make_program(code, {make_tensor_type(kI64, {1, 1})}, {features});
  executable.operator_sites = {{.domain = "lithe",
                                .name = "TfIdfVectorizer",
                                .attributes = {{"mode", std::string("TF")},
                                               {"min_gram_length", std::int64_t{1}},
                                               {"max_gram_length", std::int64_t{1}},
                                               {"max_skip_count", std::int64_t{0}},
                                               {"pool_int64s", make_host_vector(pool)},
                                               {"ngram_counts", Ints{0}},
                                               {"ngram_indexes", Ints(pool.size(), 0)}},
                                .outputs = {features}}};
  executable.constants = {make_host_vector(pool)};
  add_initializer(executable, 0);
  const Handle token = Handle::wrap(LITHE_INT64, Ints{1, 1}, &pool[2500]);
  EXPECT_EQ(run_model(load_model(executable), {token})[0].elements<float>()[0], 1);
}

TEST(Threads, ConcurrentRunsShareAModelAndAnInput) {
  const Model model = load_model(make_count_up_program(Result::kAll), {.threads = 3});
  const std::int64_t count = 20'000;
  const Handle input = wrap(count);
  Ints expected(count);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<std::jthread> threads(6);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) ASSERT_TRUE(to_ints(run_model(model, {input})[0]) == expected);
    });
  }
}

TEST(Threads, AChildForkedDuringRunsCanRunTheModel) {
  const Model model = load_model(make_count_up_program(Result::kLast), {.threads = 3});
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) run_model(model, {wrap(50'000)});
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(to_ints(run_model(model, {wrap(70'000)})[0]) == Ints{69'999} ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

// Returns the counts of file descriptors and of plugin mappings.
std::pair<std::ptrdiff_t, int> count_open_resources() {
  int mappings = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) mappings += line.contains("memfd:");
  return {std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}), mappings};
}

TEST(Memory, AnIdleModelHoldsLittleMoreThanItsWeightsAndNoDescriptor) {
  constexpr std::int64_t kModelCount = 50;
  constexpr std::int64_t kWeightBytes = 300'000;
  Executable executable = make_count_up_program(Result::kAll);
  executable.constants = {make_host_vector(Ints(kWeightBytes / 8, 1))};
  const std::filesystem::path path = testing::TempDir() + "lithe-idle-" + std::to_string(getpid());
  write_artifact(executable, path, {});
  std::vector<Model> models;
  const auto load_and_run = [&] {
    run_model(models.emplace_back(path, ModelOptions{.trust = {"any"}}), {wrap(kMegabyte / 8)});
  };
  load_and_run();
  const std::ptrdiff_t descriptor_count = count_open_resources().first;
  const std::int64_t before = read_resident_bytes();
  for (int i = 0; i < kModelCount; ++i) load_and_run();
  std::filesystem::remove(path);
  EXPECT_EQ(count_open_resources().first, descriptor_count);
  EXPECT_LT((read_resident_bytes() - before) / kModelCount, 2 * kWeightBytes);
}

TEST(Memory, OfALargeModelStaysCachedWhileASmallOneRunsAndIsReleasedWithIt) {
  const Model small = load_model(make_count_up_program(Result::kLast));
  std::optional<Model> large = load_model(make_count_up_program(Result::kLast));
  const std::int64_t before = read_resident_bytes();
  const auto count_large_run_allocations = [&] {
    const std::int64_t start_count = allocation_count;
    run_model(*large, {wrap(60 * kMegabyte / 8)});
    return allocation_count - start_count;
  };
  for (int i = 0; i < 2; ++i) count_large_run_allocations();
  const std::int64_t steady_count = count_large_run_allocations();
  for (int i = 0; i < 100; ++i) run_model(small, {wrap(10)});
  EXPECT_EQ(count_large_run_allocations(), steady_count);
  large.reset();
  EXPECT_LT(read_resident_bytes(), before + 4 * kMegabyte);
}

TEST(Threads, ConcurrentLoadAndFreeKeepKernelsDistinctAndLeakNothing) {
  std::vector<Bytes> artifacts(10);
  for (int digit = 0; digit < 10; ++digit)
    artifacts[digit] = serialize_artifact(make_add_bias_program(digit), {});
  const auto before = count_open_resources();
  const auto run_repeatedly = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::array<std::optional<Model>, 4> models;
    for (int i = 0; i < 250; ++i) {
      const int digit = static_cast<int>(random() % 10);
      std::optional<Model>& model = models[random() % models.size()];
      model.emplace(artifacts[digit].view, ModelOptions{.trust = {"any"}});
      const Handle output = run_model(*model, {wrap(Ints(100, 0))})[0];
      models[random() % models.size()].reset();
      ASSERT_EQ(to_ints(output), Ints(100, digit));
    }
  };
  {
    const Model one(artifacts[0].view, {.trust = {"any"}});
    EXPECT_GT(count_open_resources().second, before.second);
    const std::array threads{std::jthread(run_repeatedly, 1), std::jthread(run_repeatedly, 2),
                             std::jthread(run_repeatedly, 3), std::jthread(run_repeatedly, 4)};
  }
  EXPECT_EQ(count_open_resources(), before);
}

}  // namespace
}  // namespace lithe::assembly
