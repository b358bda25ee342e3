// Changes to an artifact file while its model is loaded.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/vm/assembly.h"

namespace lithe::assembly {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kWeightCount = 1 << 17;

// Calls a kernel, and then returns its only constant, whose elements are `weight`.
Bytes serialize_weights(std::int64_t weight, Compression compression = Compression::kNone) {
  Code code;
  code.emit(kKernel, {kReturnError + 0U, Words{}, Words{}, Words{code[0]}});
  code.emit(kReturn, {Words{kConstantBit}});
  Executable executable = add_test_kernels(make_program(code, {}, {make_vector_type()}));
  executable.constants = {make_host_vector(Ints(kWeightCount, weight))};
  return serialize_artifact(executable, {.compression = compression});
}

class ModifiedFile : public testing::Test {
 protected:
  ~ModifiedFile() override { fs::remove(path); }

  Model write_and_load(Compression compression = Compression::kNone) {
    write_file(path, serialize_weights(1, compression).view);
    return Model(path, {.trust = {"any"}});
  }

  void overwrite(std::streamoff offset, std::span<const std::byte> bytes) {
    std::fstream(path).seekp(offset).write(reinterpret_cast<const char*>(bytes.data()),
                                           std::ssize(bytes));
  }

  static void expect_original_result(const Model& model) {
    EXPECT_TRUE(to_ints(run_model(model, {})[0]) == Ints(kWeightCount, 1));
  }

  static void expect_error(const Model& model, const LitheRunOptions& options = {}) {
    EXPECT_THAT(get_error_message([&] { run_model(model, {}, options); }),
                testing::HasSubstr("was truncated or overwritten while its weights were mapped"));
  }

  fs::path path = testing::TempDir() + "lithe-modified-" + std::to_string(getpid());
};

TEST_F(ModifiedFile, DoesNotAffectACompressedArtifactsModel) {
  const Model model = write_and_load(Compression::kZstd);
  fs::resize_file(path, 0);
  expect_original_result(model);
}

TEST_F(ModifiedFile, RenamingRemovingOrTouchingDoesNotAffectMappedWeights) {
  const Model model = write_and_load();
  fs::last_write_time(path, fs::last_write_time(path) + std::chrono::hours(1));
  expect_original_result(model);
  write_file(path, serialize_weights(2).view);
  expect_original_result(model);
  fs::remove(path);
  expect_original_result(model);
}

TEST_F(ModifiedFile, TruncationBetweenRunsIsAnError) {
  for (const std::int64_t size_bytes : {0L, 100'000L, 8 * kWeightCount + 8}) {
    const Model model = write_and_load();
    fs::resize_file(path, size_bytes);
    expect_error(model);
  }
}

TEST_F(ModifiedFile, TruncationDuringARunIsAnError) {
  const auto truncate = [](void* file, const LitheProfileEvent*) {
    fs::resize_file(*static_cast<fs::path*>(file), 100'000);
  };
  expect_error(write_and_load(), {.context = &path, .on_profile = truncate});
}

TEST_F(ModifiedFile, OverwritingInPlaceIsAnError) {
  const Model replaced = write_and_load();
  overwrite(0, serialize_weights(2).view);
  expect_error(replaced);

  const Model patched = write_and_load();
  const fs::file_time_type written_time = fs::last_write_time(path);
  // Repeats until the file system's clock has advanced.
  while (fs::last_write_time(path) == written_time) overwrite(500'000, std::array{std::byte{7}});
  expect_error(patched);
}

TEST_F(ModifiedFile, AFaultInAnotherMappingStillTerminatesTheProcess) {
  const Model model = write_and_load();
  const Bytes unguarded = map_file(path);
  fs::resize_file(path, 0);
  const auto* first_byte = reinterpret_cast<const volatile char*>(unguarded.view.data());
  EXPECT_DEATH(static_cast<void>(*first_byte), "");
}

}  // namespace
}  // namespace lithe::assembly
