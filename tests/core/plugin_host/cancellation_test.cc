// Every standard operator polls for cancellation inside a single long work item.
#include <gmock/gmock.h>

#include <list>
#include <random>
#include <set>

#include "core/plugin_host/library.h"
#include "core/plugin_host/tensor_view.h"
#include "plugins/standard/standard.h"
#include "tests/vm/assembly.h"

namespace lithe::assembly {
namespace {

// 2^18 elements are 16 polling intervals per pass. The VM itself polls at most twice per call.
constexpr std::int64_t kCount = 1 << 18;
constexpr int kCancellingPoll = 10;

template <class T>
HostTensor generate_tensor(DType dtype, const Ints& shape) {
  std::minstd_rand random(count_elements(shape));
  std::vector<T> values(count_elements(shape));
  for (T& value : values) value = static_cast<T>(random() % 1'000'003);
  return {dtype, shape, copy_bytes(std::as_bytes(std::span(values)))};
}

HostTensor make_strings(const Ints& shape, const std::string& text) {
  return {kString, shape, {}, std::vector(count_elements(shape), text)};
}

struct OperatorCase {
  std::string name;
  std::vector<HostTensor> inputs;
  Attributes attributes;
};

std::vector<OperatorCase> make_cases() {
  const auto integer = [](std::int64_t value) { return Attribute(value); };
  const HostTensor count = make_host_vector({kCount});
  const HostTensor floats = generate_tensor<float>(kF32, {kCount});
  const HostTensor words = make_strings({kCount}, "12");
  const HostTensor long_word = make_strings({1}, std::string(kCount, 'a'));
  const Attributes to_upper{{"case_change_action", std::string("UPPER")}};
  const Attributes float32{{"dtype", integer(LITHE_FLOAT32)}};
  // Empty boxes suppress nothing, so every one is compared with all the previous ones.
  const HostTensor empty_boxes{kF32, {1, 1024, 4}, make_host_vector(Ints(2048)).data};
  return {
      {"TopK", {floats, count}},
      {"TopK", {floats, make_host_vector({1})}},
      {"Unique", {generate_tensor<float>(kF32, {kCount, 1})}},
      {"Unique", {generate_tensor<float>(kF32, {2, kCount})}},
      {"Unique", {make_strings({kCount / 8, 1}, "a")}},
      {"NonZero", {{kBool, {kCount}, make_host_vector(Ints(kCount / 8, 1)).data}}},
      {"NonMaxSuppression", {empty_boxes, generate_tensor<float>(kF32, {1, 1, 1024}), count}},
      {"Det", {generate_tensor<double>(kF64, {128, 128})}},
      {"DFT", {generate_tensor<float>(kF32, {1, 4, 1, 1}), make_host_vector({1 << 15})}},
      {"DFT", {generate_tensor<float>(kF32, {1, 4, 1, 1}), make_host_vector({8191})}},
      {"RandomUniform", {make_host_vector({2 * kCount})}, float32},
      {"RandomNormal", {make_host_vector({2 * kCount})}, float32},
      {"Multinomial", {generate_tensor<double>(kF64, {1, kCount})}},
      {"Multinomial", {generate_tensor<double>(kF64, {1, 2})}, {{"sample_size", integer(kCount)}}},
      {"ToString", {floats}},
      {"FromString", {words}, {{"to", integer(LITHE_INT64)}}},
      {"StringEqual", {words, words}},
      {"StringConcat", {words, words}},
      {"StringSplit", {words}},
      {"StringSplit", {long_word}},
      {"StringNormalizer", {words}},
      {"StringNormalizer", {long_word}, to_upper},
      {"RegexFullMatch", {words}, {{"pattern", std::string("1.")}}},
      {"TfIdfVectorizer",
       {generate_tensor<std::int64_t>(kI64, {1, kCount})},
       {{"mode", std::string("TF")},
        {"min_gram_length", integer(1)},
        {"max_gram_length", integer(1)},
        {"max_skip_count", integer(0)},
        {"pool_int64s", Ints{1}},
        {"ngram_counts", Ints{0}},
        {"ngram_indexes", Ints{0}}}},
  };
}

TEST(StandardOperators, StopAtThePollThatCancelsThem) {
  std::set<std::string> tested_names;
  for (const auto& [name, tensors, attributes] : make_cases()) {
    SCOPED_TRACE(name);
    tested_names.insert(name);
    std::list<TensorView> views;
    std::vector<Handle> inputs;
    std::vector<ValueType> types;
    Words operands;
    for (const HostTensor& tensor : tensors) {
      const LitheTensor& view = views.emplace_back(tensor).get();
      operands.push_back(inputs.size());
      inputs.push_back(Handle::wrap(view.dtype, tensor.shape, view.data));
      types.push_back(make_tensor_type(tensor.dtype, tensor.shape));
    }
    Code code;
    code.emit(kOperator, {0U, operands, Words{}});
    code.emit(kReturn, {Words{}});
    Executable executable = make_program(code, types, {});
    executable.operator_sites = {{.domain = "lithe", .name = name, .attributes = attributes}};
    const Model model = load_model(executable, {.threads = 1});

    int poll_count = 0;
    const auto should_cancel = [](void* context) -> std::int32_t {
      return ++*static_cast<int*>(context) >= kCancellingPoll;
    };
    const LitheRunOptions options{
        .context = &poll_count, .should_cancel = should_cancel, .poll_interval_ns = 1};
    EXPECT_EQ(get_error_message([&] { run_model(model, inputs, options); }),
              "the run was cancelled");
    EXPECT_EQ(poll_count, kCancellingPoll);
    EXPECT_NO_THROW(run_model(model, inputs));
  }
  const Plugin standard = open_linked_plugin(query_standard_plugin);
  for (const LitheOperator* definition : standard.operators()) {
    EXPECT_THAT(tested_names, testing::Contains(definition->name));
  }
}

}  // namespace
}  // namespace lithe::assembly
