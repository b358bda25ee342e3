// Each instruction, and the verifier and the disassembler, on hand-assembled programs.
#include "vm/interpreter.h"

#include <gmock/gmock.h>

#include <fstream>
#include <limits>
#include <numeric>

#include "tests/vm/assembly.h"
#include "vm/disassembler.h"
#include "vm/verifier.h"

namespace lithe::assembly {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = ValueType::Kind;

constexpr std::int64_t kMaxInteger = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMinInteger = std::numeric_limits<std::int64_t>::min();

void return_integer(Code& code, Word integer) {
  code.emit(kFromInts, {o4, kI64, Words{}, Words{integer}});
  code.emit(kReturn, {Words{o4}});
}

std::int64_t compute(Opcode opcode, std::int64_t left, std::int64_t right) {
  Code code;
  code.emit(opcode, {i0, code[left], code[right]});
  return_integer(code, i0);
  return to_ints(run_model(load_model(make_program(code, {}, {make_integer_type()})), {})[0])[0];
}

// Returns the error of running the code from `write` on the vector [1, 2, 3].
std::string get_run_error(const std::function<void(Code&)>& write) {
  Code code;
  write(code);
  code.emit(kReturn, {Words{o0}});
  const Model model =
      load_model(add_test_kernels(make_program(code, {make_vector_type()}, {make_vector_type()})));
  return get_error_message([&] { run_model(model, {wrap(Ints{1, 2, 3})}); });
}

TEST(Arithmetic, RoundsDownAndNeverWraps) {
  EXPECT_EQ(compute(kAdd, 2, -5), -3);
  EXPECT_EQ(compute(kMul, -4, 5), -20);
  EXPECT_EQ(compute(kDiv, -7, 2), -4);
  EXPECT_EQ(compute(kDiv, 7, -2), -4);
  EXPECT_EQ(compute(kDiv, -8, -2), 4);
  EXPECT_EQ(compute(kDiv, 7, 0), 0);
  EXPECT_EQ(compute(kMin, 3, -3), -3);
  EXPECT_EQ(compute(kMax, 3, -3), 3);
  EXPECT_EQ(compute(kLess, 3, 3), 0);
  EXPECT_EQ(compute(kEqual, 3, 3), 1);
  EXPECT_THAT(get_error_message([] { compute(kAdd, kMaxInteger, 1); }), HasSubstr("does not fit"));
  EXPECT_THAT(get_error_message([] { compute(kMul, kMaxInteger, 2); }), HasSubstr("does not fit"));
  EXPECT_THAT(get_error_message([] { compute(kDiv, kMinInteger, -1); }), HasSubstr("does not fit"));
}

TEST(Integers, RoundTripThroughEveryDTypeOrFail) {
  const auto round_trip = [](DType dtype, std::int64_t value) {
    Code code;
    code.emit(kFromInts, {o0, dtype, Words{code[2]}, Words{code[0], code[value]}});
    code.emit(kReadInt, {i0, o0, code[1]});
    return_integer(code, i0);
    return to_ints(run_model(load_model(make_program(code, {}, {make_integer_type()})), {})[0])[0];
  };
  for (const auto& [dtype, min_value, max_value] :
       std::vector<std::tuple<DType, std::int64_t, std::int64_t>>{{kI4, -8, 7},
                                                                  {kU2, 0, 3},
                                                                  {kI8, -128, 127},
                                                                  {kU16, 0, 65535},
                                                                  {kI32, INT32_MIN, INT32_MAX}}) {
    const DType type = dtype;
    EXPECT_EQ(round_trip(type, min_value), min_value);
    EXPECT_EQ(round_trip(type, max_value), max_value);
    for (const std::int64_t outside : {min_value - 1, max_value + 1}) {
      EXPECT_THAT(get_error_message([&] { round_trip(type, outside); }), HasSubstr("does not fit"));
    }
  }
  EXPECT_EQ(round_trip(kI64, kMinInteger), kMinInteger);
  EXPECT_EQ(round_trip(kBool, 5), 1);
  EXPECT_THAT(get_error_message([&] { round_trip(kU64, -1); }),
              HasSubstr("does not fit in uint64"));
}

TEST(Check, FormatsItsMessage) {
  Code code;
  code.emit(kReadInt, {i0, o0, code[0]});
  code.emit(kCheck, {i0, 0U, Words{code[7], code[-1]}});
  code.emit(kReturn, {Words{}});
  Executable executable = make_program(code, {make_integer_type()}, {});
  executable.messages = {"'{{a}}' is {}, not {}"};
  const Model model = load_model(executable);
  EXPECT_EQ(get_error_message([&] { run_model(model, {wrap(0)}); }), "'{a}' is 7, not -1");
  EXPECT_EQ(get_error_message([&] { run_model(model, {wrap(1)}); }), "");
}

TEST(Kernel, ViewsKeepAReleasedArenaAlive) {
  Code code;
  code.emit(kAlloc, {o1, kU8, Words{code[128]}});
  code.emit(kKernel, {kAddBias + 0U, Words{o1, o0}, Words{code[64], code[8]}, Words{code[2]}});
  code.emit(kView, {o2, o1, code[64], kI64, Words{code[2]}});
  code.emit(kView, {o2, o2, code[8], kI64, Words{code[1]}});
  code.emit(kRelease, {Words{o1}});
  code.emit(kAlloc, {o1, kU8, Words{code[128]}});
  code.emit(kKernel, {kCountUp + 0U, Words{o1}, Words{code[0]}, Words{code[16]}});
  code.emit(kReturn, {Words{o2}});
  const Model model =
      load_model(add_test_kernels(make_program(code, {make_vector_type()}, {make_vector_type()})));
  EXPECT_THAT(to_ints(run_model(model, {wrap(Ints{10, 20, 30})})[0]), ElementsAre(31));
}

TEST(Move, Swaps) {
  Code code;
  code.emit(kMove, {Words{o0, o1}, Words{o1, o0}});
  code.emit(kReturn, {Words{o0, o1}});
  const auto outputs =
      run_model(load_model(make_program(code, {make_integer_type(), make_integer_type()},
                                        {make_integer_type(), make_integer_type()})),
                {wrap(1), wrap(2)});
  EXPECT_THAT(to_ints(outputs[0]), ElementsAre(2));
  EXPECT_THAT(to_ints(outputs[1]), ElementsAre(1));
}

TEST(RuntimeChecks, AreErrors) {
  const std::vector<std::pair<std::string, std::function<void(Code&)>>> cases{
      {"is empty", [](Code& c) { c.emit(kMove, {Words{o1}, Words{o2}}); }},
      {"is a tensor, expected a tuple", [](Code& c) { c.emit(kUnpack, {i0, i1, o0}); }},
      {"expected a closure", [](Code& c) { c.emit(kCall, {o0, Words{}, Words{}}); }},
      {"int64[3], expected rank 2", [](Code& c) { c.emit(kShapeOf, {o0, Words{i0, i1}}); }},
      {"element index 3 is out of range", [](Code& c) { c.emit(kReadInt, {i0, o0, c[3]}); }},
      {"extent outside", [](Code& c) { c.emit(kAlloc, {o1, kF32, Words{c[-1]}}); }},
      {"too large",
       [](Code& c) { c.emit(kAlloc, {o1, kF32, Words{c[kMaxExtent], c[kMaxExtent]}}); }},
      {"out of memory", [](Code& c) { c.emit(kAlloc, {o1, kF64, Words{c[kMaxExtent], c[4]}}); }},
      {"out of range for a tensor of 24 bytes",
       [](Code& c) { c.emit(kView, {o1, o0, c[8], kI64, Words{c[3]}}); }},
      {"out of range for a tensor of 24 bytes",
       [](Code& c) { c.emit(kView, {o1, o0, c[-8], kI64, Words{c[1]}}); }},
      {"element count is 1, expected 2",
       [](Code& c) { c.emit(kFromInts, {o1, kI64, Words{c[2]}, Words{c[0]}}); }},
      {"Gather 'g': an index is out of range",
       [](Code& c) { c.emit(kKernel, {kReturnError + 0U, Words{}, Words{}, Words{c[1]}}); }},
      {"failed with code 2",
       [](Code& c) { c.emit(kKernel, {kReturnError + 0U, Words{}, Words{}, Words{c[2]}}); }},
      {"argument count is 0, expected 1",
       [](Code& c) {
         c.emit(kClosure, {o1, 0U, Words{}});
         c.emit(kCall, {o1, Words{}, Words{}});
       }},
      {"field index 1 is out of range",
       [](Code& c) {
         c.emit(kTuple, {o1, 0U, Words{o0}});
         c.emit(kField, {o1, o1, c[1]});
       }},
      {"splice of 2 fields at index 0",
       [](Code& c) {
         c.emit(kTuple, {o1, 0U, Words{o0}});
         c.emit(kSplice, {o1, o1, c[0], c[2], Words{}});
       }},
      {"row types differ",
       [](Code& c) {
         c.emit(kAlloc, {o1, kF32, Words{c[1]}});
         c.emit(kAppend, {o1, o1, o0});
       }},
      {"closure cannot be returned", [](Code& c) { c.emit(kClosure, {o0, 0U, Words{}}); }},
  };
  for (const auto& [message, write] : cases) EXPECT_THAT(get_run_error(write), HasSubstr(message));
}

// sum(n, total) is n + ... + 1 + total, by a tail call or an ordinary one, through a closure that
// captures n.
Executable make_recursive_sum(Opcode call) {
  Code code;
  const Code::Label done = code.make_label();
  code.emit(kReadInt, {i0, o0, code[0]});
  code.emit(kJumpIfNot, {i0, done});
  code.emit(kReadInt, {i1, o1, code[0]});
  code.emit(kAdd, {i1, i1, i0});
  code.emit(kAdd, {i0, i0, code[-1]});
  code.emit(kFromInts, {o0, kI64, Words{}, Words{i0}});
  code.emit(kFromInts, {o1, kI64, Words{}, Words{i1}});
  code.emit(kClosure, {o2, 0U, Words{o0}});
  if (call == kCall) {
    code.emit(kCall, {o2, Words{o1}, Words{o1}});
  } else {
    code.emit(kTailCall, {o2, Words{o1}});
  }
  code.bind(done);
  code.emit(kReturn, {Words{o1}});
  return make_program(code, {make_integer_type(), make_integer_type()}, {make_integer_type()});
}

TEST(Calls, TailCallsRunInConstantMemory) {
  const Model model = load_model(make_recursive_sum(kTailCall));
  EXPECT_THAT(
      to_ints(run_model(model, {wrap(2'000'000), wrap(0)}, {.memory_limit_bytes = 4096})[0]),
      ElementsAre(2'000'001'000'000));
}

TEST(Calls, DeepRecursionWorksAndRunawayRecursionIsAnError) {
  const Model model = load_model(make_recursive_sum(kCall));
  EXPECT_THAT(get_error_message([&] { run_model(model, {wrap(-1), wrap(0)}); }),
              HasSubstr("exceeds the limit of " + std::to_string(vm::kMaxCallDepth)));
  EXPECT_THAT(to_ints(run_model(model, {wrap(100'000), wrap(0)})[0]), ElementsAre(5'000'050'000));
}

DataType make_list_type() {
  return {"List", {{"Nil"}, {"Cons", {make_integer_type(), {.kind = Kind::kData}}}}};
}

TEST(Tuples, LongListIsExportedAndImportedWithoutRecursion) {
  Code build;
  build.emit(kReadInt, {i0, o0, build[0]});
  build.emit(kTuple, {o1, 0U, Words{}});
  build.emit_loop(i1, i0, [&] { build.emit(kTuple, {o1, 1U, Words{o0, o1}}); });
  build.emit(kReturn, {Words{o1}});
  Code measure;
  const Code::Label top = measure.make_label();
  const Code::Label done = measure.make_label();
  measure.bind(top);
  measure.emit(kUnpack, {i0, i1, o0});
  measure.emit(kJumpIfNot, {i0, done});
  measure.emit(kAdd, {i2, i2, i1});
  measure.emit(kField, {o0, o0, measure[1]});
  measure.emit(kJump, {top});
  measure.bind(done);
  return_integer(measure, i2);
  Executable builder = make_program(build, {make_integer_type()}, {{.kind = Kind::kData}});
  Executable measurer = make_program(measure, {{.kind = Kind::kData}}, {make_integer_type()});
  builder.data_types = measurer.data_types = {make_list_type()};
  EXPECT_THAT(
      to_ints(run_model(load_model(measurer), run_model(load_model(builder), {wrap(500'000)}))[0]),
      ElementsAre(1'000'000));
}

TEST(Tuples, ExportPreservesSharing) {
  Code code;
  code.emit(kTuple, {o0, 0U, Words{}});
  code.emit_loop(i0, code[100], [&] { code.emit(kTuple, {o0, 0U, Words{o0, o0}}); });
  code.emit(kReturn, {Words{o0}});
  const Handle tree =
      run_model(load_model(make_program(code, {}, {{.kind = Kind::kTuple}})), {})[0];
  EXPECT_EQ(tree.field(0).get(), tree.field(1).get());
}

TEST(Splice, DoesNotMutateASharedTuple) {
  Code code;
  code.emit(kTuple, {o2, 0U, Words{o0, o0, o0}});
  code.emit(kMove, {Words{o3}, Words{o2}});
  code.emit(kSplice, {o2, o2, code[1], code[2], Words{o1}});      // copies: [0, 1]
  code.emit(kSplice, {o2, o2, code[0], code[0], Words{o1}});      // grows: [1, 0, 1]
  code.emit(kSplice, {o2, o2, code[1], code[1], Words{o1, o0}});  // in place: [1, 1, 0, 1]
  code.emit(kReturn, {Words{o2, o3}});
  const ValueType sequence{.kind = Kind::kSequence, .children = {make_integer_type()}};
  const auto outputs =
      run_model(load_model(make_program(code, {make_integer_type(), make_integer_type()},
                                        {sequence, sequence})),
                {wrap(0), wrap(1)});
  const auto fields = [](const Handle& tuple) {
    Ints values;
    for (std::size_t i = 0; i < tuple.field_count(); ++i)
      values.push_back(to_ints(tuple.field(i))[0]);
    return values;
  };
  EXPECT_THAT(fields(outputs[0]), ElementsAre(1, 1, 0, 1));
  EXPECT_THAT(fields(outputs[1]), ElementsAre(0, 0, 0));
}

// A copy in each iteration would move terabytes and take hours.
TEST(Growth, SpliceAndAppendTakeAmortizedTime) {
  constexpr std::int64_t kIterationCount = 1'000'000;
  Code code;
  code.emit(kTuple, {o0, 0U, Words{}});
  code.emit(kAlloc, {o1, kF32, Words{code[0], code[9]}});
  code.emit_loop(i0, code[kIterationCount], [&] {
    code.emit(kFromInts, {o2, kI64, Words{code[1]}, Words{i0}});
    code.emit(kSplice, {o0, o0, i0, code[0], Words{kConstantBit}});
    code.emit(kAppend, {o1, o1, o2});
  });
  code.emit(kUnpack, {i1, i2, o0});
  code.emit(kFromInts, {o2, kI64, Words{}, Words{i2}});
  code.emit(kReturn, {Words{o1, o2}});
  Executable executable = make_program(code, {}, {make_vector_type(), make_integer_type()});
  executable.constants = {make_host_vector({})};
  const auto outputs = run_model(load_model(executable), {});
  Ints expected(kIterationCount);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_TRUE(to_ints(outputs[0]) == expected);
  EXPECT_THAT(to_ints(outputs[1]), ElementsAre(kIterationCount));
}

TEST(Append, DoesNotMutateASharedTensor) {
  Code code;
  code.emit(kAppend, {o1, o0, o0});
  code.emit(kAppend, {o1, o1, o0});
  code.emit(kMove, {Words{o2}, Words{o1}});
  code.emit(kAppend, {o1, o1, o1});
  code.emit(kReturn, {Words{o1, o2}});
  const auto outputs = run_model(load_model(make_program(code, {make_vector_type()},
                                                         {make_vector_type(), make_vector_type()})),
                                 {wrap(Ints{5})});
  EXPECT_EQ(to_ints(outputs[0]), Ints(6, 5));
  EXPECT_EQ(to_ints(outputs[1]), Ints(3, 5));
}

TEST(Initializer, ExtendsTheConstantsAndKeepsThoseInUse) {
  constexpr std::int64_t kCount = 5000;
  Code main;
  main.emit(kReturn, {Words{kConstantBit | 2, kConstantBit | 1}});
  Code initializer;
  initializer.emit(kAlloc, {o0, kI64, Words{initializer[kCount]}});
  initializer.emit(kKernel, {kAddBias + 0U, Words{o0, kConstantBit}, Words(2, initializer[0]),
                             Words{initializer[kCount]}});
  initializer.emit(kReturn, {Words{o0}});
  Executable executable =
      add_test_kernels(make_program(main, {}, {make_vector_type(), make_vector_type()}));
  executable.functions.push_back(initializer.make_function("initializer", 0));
  executable.initializer = 1;
  executable.derived_constants = 1;
  // The released constant shares its bytes with the retained one.
  executable.constants = {make_host_vector(Ints(kCount, 6)), make_host_vector(Ints(kCount, 6))};
  const auto outputs = run_model(load_model(executable), {});
  EXPECT_EQ(to_ints(outputs[0]), Ints(kCount, 7));
  EXPECT_EQ(to_ints(outputs[1]), Ints(kCount, 6));
}

TEST(Verifier, ReportsEachViolation) {
  const auto get_code = [](Executable& e) -> Words& { return e.functions[0].code; };
  const auto prefix = [&](const Words& words) {
    return
        [=](Executable& e) { get_code(e).insert(get_code(e).begin(), words.begin(), words.end()); };
  };
  const auto op = [](Opcode opcode) { return static_cast<Word>(opcode); };
  const std::vector<std::pair<std::string, std::function<void(Executable&)>>> cases{
      {"unknown opcode 200", prefix({200})},
      {"is truncated", [&](Executable& e) { get_code(e).pop_back(); }},
      {"not a terminator", [&](Executable& e) { get_code(e).resize(get_code(e).size() - 3); }},
      {"word 0: Jump: no instruction starts at word 1", prefix({op(kJump), 1})},
      {"integer register 16 is out of range", prefix({op(kAdd), i0, i0, 16})},
      {"integer register 0 is constant", prefix({op(kAdd), 0, i0, i0})},
      {"object register 5", prefix({op(kRelease), 1, 5})},
      {"object register 2147483648", prefix({op(kRelease), 1, kConstantBit})},
      {"constant 0 is out of range", prefix({op(kReturn), 1, kConstantBit})},
      {"function 1 is out of range", prefix({op(kClosure), o0, 1, 0})},
      {"capture count exceeds", prefix({op(kClosure), o0, 0, 2, o0, o0})},
      {"message 0", prefix({op(kCheck), i0, 0, 0})},
      {"kernel call site 9", prefix({op(kKernel), 9, 0, 0, 0})},
      {"offset count is 0, expected 1", prefix({op(kKernel), 0, 1, o0, 0, 0})},
      {"operator call site 0", prefix({op(kOperator), 0, 0, 0})},
      {"dtype 14 is not valid", prefix({op(kAlloc), o0, 14, 0})},
      {"source count is 0", prefix({op(kMove), 1, o0, 0})},
      {"kernel 1 is out of range", [](Executable& e) { e.kernel_count = 1; }},
      {"parameter count", [](Executable& e) { e.entries[0].inputs.clear(); }},
      {"data type 0", [](Executable& e) { e.entries[0].inputs[0].type.kind = Kind::kData; }},
      {"derived_constants is 1", [](Executable& e) { e.derived_constants = 1; }},
      {"registers in a bank", [](Executable& e) { e.functions[0].object_registers = 1U << 30U; }},
  };
  const Executable valid = make_add_bias_program();
  EXPECT_NO_THROW(verify_bytecode(valid));
  for (const auto& [message, corrupt] : cases) {
    Executable executable = valid;
    corrupt(executable);
    EXPECT_THAT(get_error_message([&] { verify_bytecode(executable); }), HasSubstr(message));
  }
}

TEST(Verifier, RunsAtEveryLoad) {
  Executable executable = make_add_bias_program();
  executable.functions[0].code[1] = 77;
  EXPECT_THAT(get_error_message([&] { load_model(executable); }),
              HasSubstr("invalid bytecode: function 'main'"));
}

TEST(CodeWriter, RejectsMismatchedOperands) {
  EXPECT_THAT(get_error_message([] { Code().emit(kAlloc, {o0, o0, Words{}}); }),
              HasSubstr("do not match the signature `Od*i`"));
  EXPECT_THAT(get_error_message([] { Code().emit(kAdd, {i0, i0}); }), HasSubstr("do not match"));
  Code code;
  code.emit(kJump, {code.make_label()});
  EXPECT_THAT(get_error_message([&] { (void)code.finish(); }), HasSubstr("unbound label"));
}

TEST(Disassembler, ListsEveryInstruction) {
  Executable executable = make_add_bias_program();
  executable.kernel_sites[0].nodes = "two\nlines";
  EXPECT_EQ(disassemble(executable),
            "function \"main\": 1 parameters, 5 object and 16 integer registers\n"
            "     0  ShapeOf   o0, [i12]\n"
            "     4  Alloc     o1, int64, [i12]\n"
            "     9  Kernel    k0 \"two\\nlines\", [o1, o0], [0, 0], [i12]\n"
            "    19  Return    [o1]\n");
}

TEST(Opcodes, AreInTheDocs) {
  std::ostringstream file;
  file << std::ifstream(LITHE_INSTRUCTIONS_PAGE).rdbuf();
  const std::string page = file.str();
  const std::size_t start = page.find("| Number |");
  std::string expected = page.substr(0, start) +
                         "| Number | Opcode | Signature | Effect |\n| --- | --- | --- | --- |\n";
  for (int number = 0; const auto& [name, signature, summary] : kOpcodes) {
    expected += fmt::format("| {} | `{}` | `{}` | {} |\n", number++, name, signature, summary);
  }
  expected += page.substr(page.find("\n\n", start) + 1);
  if (std::getenv("LITHE_UPDATE_DOCS") != nullptr)
    std::ofstream(LITHE_INSTRUCTIONS_PAGE) << expected;
  EXPECT_EQ(page, expected);
}

}  // namespace
}  // namespace lithe::assembly
