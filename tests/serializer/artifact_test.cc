// Writes and reads artifacts of an executable that uses every field.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <random>

#include "core/base/cpu.h"
#include "core/base/error.h"
#include "core/base/file.h"
#include "serializer/header.h"
#include "serializer/program.h"
#include "serializer/reader.h"
#include "serializer/trust.h"
#include "serializer/writer.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::AnyOf;
using testing::HasSubstr;
using testing::Not;
using Buffer = std::vector<std::byte>;

constexpr auto kCompressions = {Compression::kZstd, Compression::kNone};

Buffer to_buffer(const Bytes& bytes) { return {bytes.view.begin(), bytes.view.end()}; }
Bytes to_bytes(std::string_view text) { return copy_bytes(std::as_bytes(std::span(text))); }

HostTensor generate_floats(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return {DType::kF32, {count}, copy_bytes(std::as_bytes(std::span(values)))};
}

std::string get_host_target() {
  return std::string(*std::ranges::find_if(kTargetNames, host_supports));
}

Executable make_executable(std::int64_t large_count = 100) {
  using enum ValueType::Kind;
  const ValueType tensor{.dtype = DType::kBF16, .shape = {{3, ""}, {{}, "batch"}, {0, "none"}}};
  const ValueType list{.kind = kSequence, .children = {{.any_rank = true}}};
  const ValueType tree{.kind = kData};
  return {
      .entries = {{"main", 1, {{"x\n", tensor}, {"", list}}, {{"y", tree}}}},
      .functions = {{"first"}, {"second", 2, 3, 4, {-1, 1LL << 62}, {5, 6, 7}}},
      .data_types = {{"Tree", {{"Leaf"}, {"Node", {tree, tensor}}}}},
      .constants = {generate_floats(large_count, 1),
                    generate_floats(3, 2),
                    generate_floats(0, 3),
                    generate_floats(large_count, 1),
                    {DType::kU8, {5}, to_bytes("bytes")},
                    {DType::kString, {2}, {}, {"", std::string("a\0b", 3)}}},
      .initializer = 0,
      .derived_constants = 2,
      .messages = {"", "got {}"},
      .kernel_sites = {{1, "Conv 'stem'", {"fault"}}},
      .operator_sites = {{"com.example",
                          "Op",
                          7,
                          "node",
                          {{"i", std::int64_t{-4}},
                           {"f", 0.5F},
                           {"s", std::string("text")},
                           {"t", generate_floats(5, 4)},
                           {"is", std::vector<std::int64_t>{1}},
                           {"fs", std::vector<float>{}},
                           {"ss", std::vector<std::string>{"a", "b"}}},
                          {tensor}}},
      .kernel_count = 2,
      .kernel_libraries = {{"another-cpu", "other", to_bytes("other code")},
                           {get_host_target(), "mine", to_bytes(std::string(500, 'c'))}},
      .plugins = {{"plugin.so", to_bytes("plugin code")}},
      .metadata = {{"author", "\xff"}, {"", ""}},
  };
}

template <class Body>
std::string get_error_message(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string get_read_error(const Buffer& bytes, const ReadOptions& options) {
  return get_error_message([&] { read_artifact(std::span(bytes), options); });
}

// Recomputes the header and program hashes of an uncompressed artifact.
void reseal(Buffer& bytes, const std::optional<PrivateKey>& key) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  header.program_checksum = xxh3(std::span(bytes).subspan(header.program_offset));
  header.program_digest = striped_sha256(std::span(bytes).subspan(header.program_offset));
  seal_header(header, key);
  std::memcpy(bytes.data(), &header, sizeof header);
}

class ArtifactTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "lithe-XXXXXX";
    directory = mkdtemp(name.data());
    path = directory / "model.lithe";
    setenv("XDG_CONFIG_HOME", (directory / "config").c_str(), 1);
    unsetenv("LITHE_TRUST");
    unsetenv("LITHE_SIGNING_KEY");
  }
  void TearDown() override { fs::remove_all(directory); }

  [[nodiscard]] Buffer serialize_signed(Compression compression = Compression::kZstd) const {
    return to_buffer(
        serialize_artifact(make_executable(), {.compression = compression, .key = key}));
  }

  fs::path directory;
  fs::path path;
  PrivateKey key = generate_key();
  std::string signer = to_text(derive_public_key(key));
};

TEST_F(ArtifactTest, EveryFieldRoundTrips) {
  const Buffer bytes = serialize_signed();
  const Executable actual = read_artifact(bytes, {Purpose::kCopy, signer}).executable;

  const Entry& entry = actual.entries.at(0);
  EXPECT_EQ(std::tuple(entry.name, entry.function, entry.inputs.at(0).name),
            std::tuple("main", 1, "x\n"));
  const ValueType& type = entry.inputs[0].type;
  EXPECT_EQ(std::tuple(type.dtype, type.shape.at(0).extent, type.shape.at(1).extent,
                       type.shape[1].name, type.shape.at(2).extent),
            std::tuple(DType::kBF16, 3, std::nullopt, "batch", 0));
  EXPECT_TRUE(entry.inputs.at(1).type.children.at(0).any_rank);
  EXPECT_EQ(entry.outputs.at(0).type.kind, ValueType::Kind::kData);
  const Function& function = actual.functions.at(1);
  EXPECT_EQ(std::tuple(function.name, function.parameter_count, function.object_registers,
                       function.integer_registers, function.integers.at(1), function.code.at(2)),
            std::tuple("second", 2, 3, 4, 1LL << 62, 7));
  EXPECT_EQ(actual.data_types.at(0).constructors.at(1).fields.size(), 2);
  EXPECT_EQ(std::tuple(actual.initializer, actual.derived_constants, actual.kernel_count),
            std::tuple(0, 2, 2));
  EXPECT_EQ(actual.messages, make_executable().messages);
  EXPECT_EQ(actual.metadata, make_executable().metadata);
  const KernelSite& call = actual.kernel_sites.at(0);
  EXPECT_EQ(std::tuple(call.kernel, call.nodes, call.faults.at(0)),
            std::tuple(1, "Conv 'stem'", "fault"));
  const OperatorSite& site = actual.operator_sites.at(0);
  EXPECT_EQ(std::tuple(site.domain, site.name, site.version, site.node, site.outputs.size()),
            std::tuple("com.example", "Op", 7, "node", 1));
  EXPECT_EQ(std::get<std::int64_t>(site.attributes.at("i")), -4);
  EXPECT_EQ(std::get<float>(site.attributes.at("f")), 0.5F);
  EXPECT_EQ(std::get<std::string>(site.attributes.at("s")), "text");
  EXPECT_EQ(to_buffer(std::get<HostTensor>(site.attributes.at("t")).data),
            to_buffer(generate_floats(5, 4).data));
  EXPECT_EQ(std::get<std::vector<std::int64_t>>(site.attributes.at("is")).at(0), 1);
  EXPECT_TRUE(std::get<std::vector<float>>(site.attributes.at("fs")).empty());
  EXPECT_EQ(std::get<std::vector<std::string>>(site.attributes.at("ss")).at(1), "b");
  EXPECT_EQ(actual.kernel_libraries.at(0).identity, "other");
  EXPECT_EQ(to_buffer(actual.plugins.at(0).image), to_buffer(to_bytes("plugin code")));
  EXPECT_EQ(to_buffer(serialize_artifact(actual, {.key = key})), bytes);
}

TEST_F(ArtifactTest, ConstantsAreExactAlignedAndStoredOnce) {
  // Around the small-tensor limit, a chunk, a chunk with its remainder, and a huge page.
  for (const std::int64_t count : {8191, 8192, 65'537, 81'921, 600'001}) {
    const Executable original = make_executable(count);
    for (const Compression compression : kCompressions) {
      write_artifact(original, path, {.compression = compression});
      const Bytes memory = serialize_artifact(original, {.compression = compression});
      EXPECT_TRUE(to_buffer(map_file(path)) == to_buffer(memory));
      EXPECT_LT(memory.view.size(), count * sizeof(float) + 4096);
      for (const ArtifactSource& source : {ArtifactSource(path), ArtifactSource(memory.view)}) {
        const auto constants = read_artifact(source, {.trust = "any"}).executable.constants;
        ASSERT_EQ(constants.size(), original.constants.size());
        for (std::size_t i = 0; i < constants.size(); ++i) {
          EXPECT_EQ(constants[i].shape, original.constants[i].shape);
          EXPECT_EQ(constants[i].strings, original.constants[i].strings);
          EXPECT_TRUE(to_buffer(constants[i].data) == to_buffer(original.constants[i].data));
          EXPECT_EQ(reinterpret_cast<std::uintptr_t>(constants[i].data.view.data()) % 64, 0);
        }
      }
    }
  }
}

TEST_F(ArtifactTest, AnEmptyExecutableLoads) {
  for (const Compression compression : kCompressions) {
    write_artifact({}, path, {.compression = compression});
    EXPECT_FALSE(read_artifact(path, {.trust = "any"}).executable.initializer);
  }
}

TEST_F(ArtifactTest, WeightsThatNoTensorUsesAreDecodedSafely) {
  const Buffer weights(kMaxChunkBytes);
  const Chunk chunk{xxh3(weights), {}, kMaxChunkBytes, kMaxChunkBytes};
  const Buffer program = encode_program({}, {}, {.weights = {sizeof(Header), {chunk}}});
  const Header header{.program_offset = sizeof header + weights.size(),
                      .program_stored_bytes = program.size(),
                      .program_decoded_bytes = program.size()};
  Buffer bytes(header.program_offset);
  std::memcpy(bytes.data(), &header, sizeof header);
  bytes.insert(bytes.end(), program.begin(), program.end());
  reseal(bytes, std::nullopt);
  EXPECT_EQ(get_read_error(bytes, {.trust = "any"}), "no error");
}

TEST_F(ArtifactTest, OnlyLargeUncompressedWeightsAreMappedAndOnlyForRun) {
  const auto is_mapped = [&](std::int64_t count, Compression compression, Purpose purpose) {
    write_artifact(make_executable(count), path, {.compression = compression});
    const Executable executable = read_artifact(path, {purpose, "any"}).executable;
    const Buffer zeros(fs::file_size(path));
    std::fstream(path).write(reinterpret_cast<const char*>(zeros.data()), zeros.size());
    EXPECT_EQ(to_buffer(executable.kernel_libraries.back().image), Buffer(500, std::byte{'c'}));
    return to_buffer(executable.constants[1].data) != to_buffer(generate_floats(3, 2).data);
  };
  EXPECT_TRUE(is_mapped(1 << 18, Compression::kNone, Purpose::kRun));
  EXPECT_FALSE(is_mapped(1 << 18, Compression::kNone, Purpose::kCopy));
  EXPECT_FALSE(is_mapped(1 << 18, Compression::kZstd, Purpose::kRun));
  EXPECT_FALSE(is_mapped(100, Compression::kNone, Purpose::kRun));
}

TEST_F(ArtifactTest, TheBestTargetForTheCpuIsChosen) {
  Executable executable;
  for (const std::string_view name : kTargetNames) {
    executable.kernel_libraries.push_back({std::string(name), "", to_bytes(name)});
  }
  std::ranges::reverse(executable.kernel_libraries);
  write_artifact(executable, path, {});
  const auto libraries = read_artifact(path, {.trust = "any"}).executable.kernel_libraries;
  ASSERT_EQ(libraries.size(), 1);
  EXPECT_EQ(to_buffer(libraries[0].image), to_buffer(to_bytes(get_host_target())));

  std::erase_if(executable.kernel_libraries,
                [](auto& library) { return host_supports(library.target); });
  EXPECT_THAT(get_read_error(to_buffer(serialize_artifact(executable, {})), {.trust = "any"}),
              HasSubstr("this CPU can't run. Compile it with --target " + get_host_target()));
}

TEST_F(ArtifactTest, ExternalKernelsAreIdentifiedByDigest) {
  write_artifact(make_executable(), path, {.kernels = KernelPlacement::kExternal});
  const KernelLibrary library =
      read_artifact(path, {.trust = "any"}).executable.kernel_libraries[0];
  EXPECT_TRUE(library.image.view.empty());
  EXPECT_TRUE(is_image_of(
      library, map_file(directory / ("model." + get_host_target() + ".kernels.so")).view));
  EXPECT_FALSE(is_image_of(library, map_file(directory / "model.another-cpu.kernels.so").view));

  const Executable copy = read_artifact(path, {Purpose::kCopy, "any"}).executable;
  EXPECT_EQ(to_buffer(serialize_artifact(copy, {})), to_buffer(map_file(path)));
}

TEST_F(ArtifactTest, EveryFlippedByteAndEveryTruncationIsAnError) {
  const auto is_expected_error = AnyOf(HasSubstr("corrupted"), HasSubstr("format version"));
  for (const Compression compression : kCompressions) {
    Buffer bytes = serialize_signed(compression);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      bytes[i] ^= std::byte{1} << i % 8;
      ASSERT_THAT(get_read_error(bytes, {.trust = "any"}), is_expected_error) << i;
      if (i % 7 == 0) {
        ASSERT_THAT(get_read_error(bytes, {.trust = signer}), is_expected_error) << i;
        ASSERT_THAT(get_read_error(bytes, {Purpose::kInspect}), is_expected_error) << i;
      }
      bytes[i] ^= std::byte{1} << i % 8;
      ASSERT_THAT(get_read_error({bytes.begin(), bytes.begin() + i}, {.trust = "any"}),
                  HasSubstr(i == 0 ? "is empty" : "is truncated"));
    }
    bytes.push_back({});
    EXPECT_THAT(get_read_error(bytes, {.trust = "any"}), HasSubstr("corrupted"));
  }
}

TEST_F(ArtifactTest, OversizedDecodedSizesAreRejectedBeforeDecoding) {
  Buffer bytes = serialize_signed();
  const std::uint64_t declared_bytes = kMaxProgramBytes + 1;
  std::memcpy(&bytes[offsetof(Header, program_decoded_bytes)], &declared_bytes,
              sizeof declared_bytes);
  reseal(bytes, key);
  EXPECT_THAT(get_read_error(bytes, {.trust = signer}), HasSubstr("exceeds the limit"));

  const Segments segments{.weights = {.chunks = {{.decoded_bytes = kMaxChunkBytes + 1}}}};
  const Buffer program = encode_program({}, {}, segments);
  EXPECT_THAT(get_error_message([&] { return ProgramDecoder(program); }),
              HasSubstr("exceeds 1 MiB"));
}

TEST_F(ArtifactTest, ErrorNamesNewerFormatVersion) {
  Buffer bytes = serialize_signed();
  bytes[offsetof(Header, version)] = std::byte{7};
  EXPECT_THAT(get_read_error(bytes, {}), HasSubstr("needs a Lithe that reads format version 7"));
}

TEST_F(ArtifactTest, MutatedProgramWithValidChecksumsIsRejectedOrWellFormed) {
  const Buffer original = serialize_signed(Compression::kNone);
  const std::size_t start = parse_header(original, original.size()).program_offset;
  int rejected_count = 0;
  for (std::size_t i = start; i < original.size(); ++i) {
    for (const std::byte change : {std::byte{0x04}, std::byte{0xc1}}) {
      Buffer bytes = original;
      bytes[i] ^= change;
      reseal(bytes, std::nullopt);
      try {
        // Writing checks that every tensor has the bytes that its shape implies, and reads them.
        const Artifact artifact = read_artifact(bytes, {Purpose::kCopy, "any"});
        EXPECT_NO_THROW(serialize_artifact(artifact.executable, {Compression::kNone})) << i;
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), AnyOf(HasSubstr("malformed"), HasSubstr("corrupted"))) << i;
        ++rejected_count;
      }
    }
  }
  EXPECT_GT(rejected_count, original.size() - start);
}

TEST_F(ArtifactTest, ReaderAndWriterShareTheTypeNestingLimit) {
  ValueType type{.shape = {{1, "n"}}};
  const auto wrap = [&] { type = {.kind = ValueType::Kind::kOptional, .children = {type}}; };
  const auto write = [&] {
    return to_buffer(serialize_artifact({.entries = {{.inputs = {{"x", type}}}}}, {}));
  };
  for (int depth = 1; depth < kMaxTypeDepth; ++depth) wrap();
  EXPECT_EQ(get_read_error(write(), {.trust = "any"}), "no error");
  wrap();
  EXPECT_THAT(get_error_message(write), HasSubstr("nests more than"));
}

TEST_F(ArtifactTest, TamperedWeightsWithValidChecksumsAreRejected) {
  Buffer bytes = serialize_signed(Compression::kNone);
  const std::size_t start = parse_header(bytes, bytes.size()).program_offset;
  const Chunk chunk =
      ProgramDecoder(Buffer(bytes.begin() + start, bytes.end())).segments().weights.chunks[0];
  bytes[sizeof(Header)] ^= std::byte{1};
  const std::uint64_t checksum = xxh3(std::span(bytes).subspan(sizeof(Header), chunk.stored_bytes));
  std::memcpy(memmem(&bytes[start], bytes.size() - start, &chunk.checksum, 8), &checksum, 8);

  reseal(bytes, std::nullopt);  // keeps the old signature
  EXPECT_EQ(get_read_error(bytes, {.trust = "any"}), "no error");
  EXPECT_THAT(get_read_error(bytes, {.trust = signer}), HasSubstr("signature does not verify"));
  EXPECT_THAT(get_read_error(bytes, {Purpose::kInspect}), HasSubstr("signature does not verify"));
  reseal(bytes, key);  // as if the checksum had been made to collide
  EXPECT_THAT(get_read_error(bytes, {.trust = signer}), HasSubstr("digest mismatch"));
}

TEST_F(ArtifactTest, EveryTrustSourceIsAccepted) {
  const Buffer bytes = serialize_signed();
  const std::string other_key = to_text(derive_public_key(generate_key()));
  const auto is_untrusted_error = HasSubstr("lithe trust " + signer);
  EXPECT_THAT(get_read_error(bytes, {}), is_untrusted_error);
  EXPECT_THAT(get_read_error(bytes, {Purpose::kCopy, other_key}), is_untrusted_error);
  EXPECT_FALSE(fs::exists(directory / "config"));

  EXPECT_TRUE(read_artifact(bytes, {.trust = other_key + ", " + signer}).authentic);
  EXPECT_FALSE(read_artifact(bytes, {.trust = "any"}).authentic);
  for (const auto& [name, value] : {std::pair{"LITHE_TRUST", signer},
                                    {"LITHE_TRUST", "any"},
                                    {"LITHE_SIGNING_KEY", to_text(key)}}) {
    setenv(name, value.c_str(), 1);
    EXPECT_EQ(read_artifact(bytes, {}).signer, signer);
    unsetenv(name);
  }
  add_trusted_key(derive_public_key(key));
  EXPECT_EQ(list_trusted_keys(), std::vector{derive_public_key(key)});
  EXPECT_EQ(get_read_error(bytes, {}), "no error");
  remove_trusted_key(derive_public_key(key));
  EXPECT_THAT(get_read_error(bytes, {}), is_untrusted_error);

  EXPECT_THAT(get_read_error(to_buffer(serialize_artifact({}, {})), {.trust = signer}),
              HasSubstr("is not signed"));
  EXPECT_THAT(get_read_error(bytes, {.trust = "all"}), HasSubstr("'all' is not a public key"));
}

TEST_F(ArtifactTest, NoErrorQuotesAMisplacedPrivateKey) {
  const Buffer bytes = serialize_signed();
  const std::string text = to_text(key);
  const std::string digits = text.substr(kPrivateKeyPrefix.size());
  const auto is_error_without_key = AllOf(Not("no error"), Not(HasSubstr(digits.substr(8, 16))));
  const auto read_with_variable = [&](const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    const std::string message = get_read_error(bytes, {});
    unsetenv(name);
    return message;
  };
  const std::string pem = "-----BEGIN PRIVATE KEY-----\n" + digits + "\n-----END PRIVATE KEY-----";
  for (const std::string& secret :
       {text, text + "\n", "\"" + text + "\"", digits, text.substr(1), text.substr(0, 60), pem}) {
    EXPECT_THAT(get_error_message([&] { read_private_key(secret); }), is_error_without_key);
    EXPECT_THAT(get_read_error(bytes, {.trust = secret}), is_error_without_key);
    EXPECT_THAT(read_with_variable("LITHE_TRUST", secret), is_error_without_key);
    EXPECT_THAT(read_with_variable("LITHE_SIGNING_KEY", "x" + secret), is_error_without_key);
  }
  for (const std::string& secret : {text, fmt::format("{0}\n{0}", text), pem}) {
    EXPECT_THAT(get_error_message([&] { read_artifact(fs::path(secret), {}); }),
                is_error_without_key);
  }
  EXPECT_THAT(get_error_message([&] { create_key_file(directory / text); }), is_error_without_key);
  EXPECT_THAT(get_error_message([] { read_private_key("absent.key"); }), HasSubstr("'absent.key'"));
}

TEST_F(ArtifactTest, OwnKeyIsGeneratedOnceWithPrivatePermissions) {
  key = load_own_key();
  EXPECT_EQ(load_own_key().seed, key.seed);
  EXPECT_EQ(fs::status(directory / "config/lithe/signing-key").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  add_trusted_key(derive_public_key(key));
  for (const char* name : {"config", "config/lithe", "config/lithe/trusted"}) {
    EXPECT_EQ(fs::status(directory / name).permissions(), fs::perms::owner_all) << name;
  }
  EXPECT_EQ(get_read_error(serialize_signed(), {}), "no error");
}

TEST_F(ArtifactTest, KillDuringWriteLeavesOnlyThePreviousFile) {
  write_file(path, to_bytes("old").view);
  for (const KernelPlacement kernels : {KernelPlacement::kEmbedded, KernelPlacement::kExternal}) {
    const WriteOptions options{.kernels = kernels,
                               .on_progress = [](std::size_t, std::size_t) { raise(SIGKILL); }};
    EXPECT_EXIT(write_artifact(make_executable(), path, options), testing::KilledBySignal(SIGKILL),
                "");
    EXPECT_EQ(to_buffer(map_file(path)), to_buffer(to_bytes("old")));
    EXPECT_EQ(std::distance(fs::directory_iterator(directory), {}), 1);
  }
}

}  // namespace
}  // namespace lithe
