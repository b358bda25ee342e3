// Plugin discovery and operator calls, through loaded models.
#include <elf.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "core/plugin_host/architecture.h"
#include "core/plugin_host/discovery.h"
#include "tests/vm/assembly.h"

namespace lithe::assembly {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kBuiltPluginDirectory = LITHE_TEST_PLUGINS;

// A program with one operator call, whose operands `arguments` select from the inputs x0 and x1.
Executable make_call_program(OperatorSite site, const Words& arguments) {
  Code code;
  code.emit(kOperator, {0U, arguments, Words{o2}});
  code.emit(kReturn, {Words{o2}});
  Executable executable =
      make_program(code, {make_vector_type(), make_vector_type()}, {make_vector_type()});
  site.domain = "test";
  site.node = site.name + " 'n'";
  if (site.outputs.empty()) site.outputs = {make_vector_type()};
  executable.operator_sites = {site};
  return executable;
}

Executable make_join_program(const Words& arguments = {kAbsent, o0, o1}) {
  return make_call_program({.name = "Join", .version = 2}, arguments);
}

Ints run_join(const Model& model) {
  return to_ints(run_model(model, {wrap(Ints{1, 2}), wrap(Ints{30})})[0]);
}

class Plugins : public testing::Test {
 protected:
  Plugins() { fs::create_directories(root); }
  ~Plugins() override {
    fs::remove_all(root);
    unsetenv("LITHE_PLUGIN_PATH");
  }

  // Copies a built plugin to `relative_path` under the root, and returns its directory.
  fs::path copy_plugin(const std::string& plugin, const fs::path& relative_path) {
    fs::create_directories((root / relative_path).parent_path());
    fs::copy_file(fs::path(kBuiltPluginDirectory) / ("lib" + plugin + ".so"), root / relative_path);
    return (root / relative_path).parent_path();
  }

  Model load_with_operators(const Executable& executable) {
    return load_model(executable, {.plugin_path = {kBuiltPluginDirectory}});
  }

  const fs::path root =
      fs::path(testing::TempDir()) / ("lithe-plugins-" + std::to_string(getpid()));
};

TEST_F(Plugins, AcceptAttributesAndOptionalAndVariadicInputs) {
  EXPECT_THAT(run_join(load_with_operators(make_join_program())), ElementsAre(1, 2, 30));
  EXPECT_THAT(run_join(load_with_operators(make_join_program({}))), ElementsAre());
  const OperatorSite site{
      .name = "Join", .version = 3, .attributes = {{"factor", std::int64_t{-1}}}};
  EXPECT_THAT(run_join(load_with_operators(make_call_program(site, {o1, o0, o0}))),
              ElementsAre(29, 28, 29, 28));
}

TEST_F(Plugins, ErrorsNameTheNodeAndModelRemainsUsable) {
  const Model model = load_with_operators(make_call_program({.name = "Misbehave"}, {o0}));
  const auto get_error = [&](std::int64_t mode) {
    return get_error_message([&] {
      run_model(model, {wrap(Ints{mode}), wrap(Ints{})}, {.memory_limit_bytes = 100'000});
    });
  };
  EXPECT_EQ(get_error(1), "Misbehave 'n': operator failure");
  EXPECT_EQ(get_error(2),
            "Misbehave 'n': the operator threw an exception that is not a std::exception");
  EXPECT_THAT(get_error(3), HasSubstr("Misbehave 'n': shape [-1] has an extent outside"));
  EXPECT_EQ(get_error(4), "Misbehave 'n': in a task");
  EXPECT_THAT(get_error(5), HasSubstr("memory limit of 100000 bytes"));
  EXPECT_EQ(get_error(6), "Misbehave 'n': the operator did not allocate output 0");
  EXPECT_EQ(get_error(0), "");
}

TEST_F(Plugins, InvalidCallSitesAreReported) {
  const auto get_error = [&](const OperatorSite& site, const Words& arguments) {
    return get_error_message(
        [&] { run_join(load_with_operators(make_call_program(site, arguments))); });
  };
  EXPECT_THAT(get_error({.name = "Join", .version = 2, .attributes = {{"factor", 1.5F}}}, {}),
              HasSubstr("Join 'n': attribute 'factor' is float32, expected int64"));
  EXPECT_EQ(get_error({.name = "Misbehave"}, {}), "Misbehave 'n': input 0 is missing");
  EXPECT_THAT(get_error({.name = "Misbehave"}, {o0, o0}),
              HasSubstr("input count is 2, expected at most 1"));
  EXPECT_THAT(get_error({.name = "Join", .version = 4}, {}), HasSubstr("has versions 2 to 3"));
  EXPECT_THAT(get_error({.name = "Join", .version = 2, .outputs = {make_tensor_type(kI64, {5})}},
                        {kAbsent, o0}),
              HasSubstr("output 0 is int64[2], expected int64[5] as at compile time"));
}

TEST_F(Plugins, MissingOperatorErrorListsSkippedFiles) {
  copy_plugin("newer_abi", "newer.so");
  copy_plugin("no_entry", "other.so");
  copy_plugin("operators", "cut.so");
  fs::resize_file(root / "cut.so", fs::file_size(root / "cut.so") / 2);
  std::ofstream(root / "junk.so") << "not a library";
  std::ofstream(root / "empty.so").flush();
  EXPECT_THAT(get_error_message([&] {
                load_model(make_join_program(), {.plugin_path = {root, root / "absent"}});
              }),
              AllOf(HasSubstr("Join 'n': no plugin defines test.Join at version 2"),
                    HasSubstr("searched '" + root.string() + "'"),
                    HasSubstr("newer.so': its plugin ABI version is 2, expected at most 1"),
                    HasSubstr("other.so': it does not export lithe_plugin_query"),
                    HasSubstr("cut.so': it is not a complete ELF shared library"),
                    HasSubstr("junk.so': it is not a complete ELF shared library"),
                    HasSubstr("empty.so': it is not a complete ELF shared library")));
  copy_plugin("operators", "good.so");
  EXPECT_THAT(run_join(load_model(make_join_program(), {.plugin_path = {root}})),
              ElementsAre(1, 2, 30));
}

TEST_F(Plugins, DuplicateDefinitionIsAnErrorButSymlinkIsNot) {
  copy_plugin("operators", "a.so");
  fs::create_symlink("a.so", root / "link.so");
  EXPECT_EQ(get_error_message([&] { load_model(make_join_program(), {.plugin_path = {root}}); }),
            "");
  copy_plugin("operators", "b.so");
  EXPECT_THAT(get_error_message([&] { load_model(make_join_program(), {.plugin_path = {root}}); }),
              AllOf(HasSubstr("a.so' and '"), HasSubstr("b.so' define test.Join at version 2")));
}

TEST_F(Plugins, SearchOrderExcludesWorkingDirectory) {
  const std::vector caller_path{copy_plugin("operators", "caller/p.so")};
  const fs::path variable = copy_plugin("operators", "variable/p.so");
  setenv("LITHE_PLUGIN_PATH", (":" + variable.string() + ":").c_str(), 1);
  EXPECT_THAT(get_plugin_directories(caller_path),
              ElementsAre(caller_path[0], variable, get_installed_plugin_directory()));
  EXPECT_EQ(OperatorFinder({}, caller_path).require("test", "Join", 2).plugin.file,
            caller_path[0] / "p.so");
  EXPECT_EQ(OperatorFinder({}, {}).require("test", "Join", 2).plugin.file, variable / "p.so");
  EXPECT_EQ(OperatorFinder({}, {}).require("lithe", "RegexFullMatch", 1).plugin.file.parent_path(),
            get_installed_plugin_directory());

  setenv("LITHE_PLUGIN_PATH", ":", 1);
  const fs::path working_directory = fs::current_path();
  fs::current_path(variable);
  EXPECT_FALSE(OperatorFinder({}, {}).find("test", "Join", 2));
  fs::current_path(working_directory);
}

// Scanning the directory would fail with a duplicate definition.
TEST_F(Plugins, EmbeddedPluginNeedsNoScanAndIsUnloadedWithItsModel) {
  copy_plugin("operators", "a.so");
  copy_plugin("operators", "b.so");
  Executable executable = make_join_program();
  executable.plugins = {{"test", map_file(root / "a.so")}};
  EXPECT_THAT(run_join(load_model(executable, {.plugin_path = {root}})), ElementsAre(1, 2, 30));
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_THAT(maps.str(), testing::Not(HasSubstr("memfd:lithe")));
}

TEST_F(Plugins, BuildsForAnotherArchitectureAreSkipped) {
  const Bytes native = read_file(fs::path(kBuiltPluginDirectory) / "liboperators.so");
  const Allocation foreign = allocate(native.view.size());
  std::ranges::copy(native.view, foreign.view.begin());
  const bool is_x86 = kHostArchitecture == Architecture::kAmd64;
  reinterpret_cast<Elf64_Ehdr*>(foreign.view.data())->e_machine = is_x86 ? EM_AARCH64 : EM_X86_64;
  const auto names_architectures =
      HasSubstr(is_x86 ? "'p.so': it is built for aarch64, expected x86-64"
                       : "'p.so': it is built for x86-64, expected aarch64");
  EXPECT_EQ(find_image_architecture(native.view), kHostArchitecture);
  EXPECT_EQ(find_image_architecture(foreign.view),
            get_target_architecture(is_x86 ? "aarch64-dot" : "x86-64-v3"));
  EXPECT_EQ(find_image_architecture(native.view.subspan(1)), std::nullopt);

  Executable executable = make_join_program();
  executable.plugins = {{"p.so", foreign.share()}};
  EXPECT_THAT(get_error_message([&] { load_model(executable); }), names_architectures);
  executable.plugins.push_back({"p.so", native});
  EXPECT_THAT(run_join(load_model(executable)), ElementsAre(1, 2, 30));

  write_file(root / "a.so", foreign.view);
  EXPECT_THAT(get_error_message([&] { load_model(make_join_program(), {.plugin_path = {root}}); }),
              HasSubstr("a.so': it is built for"));
  write_file(root / "B.SO", native.view);
  EXPECT_THAT(run_join(load_model(make_join_program(), {.plugin_path = {root}})),
              ElementsAre(1, 2, 30));
}

TEST_F(Plugins, ExternalKernelsAreFoundByTheirHash) {
  const auto write_model = [&](int digit, const std::string& directory) {
    fs::create_directory(root / directory);
    write_artifact(make_add_bias_program(digit), root / directory / "m.lithe",
                   {.kernels = KernelPlacement::kExternal});
  };
  const auto load_bias = [&](const fs::path& artifact, const std::vector<fs::path>& path) {
    return to_ints(
        run_model(Model(artifact, {.trust = {"any"}, .plugin_path = path}), {wrap(Ints{0})})[0])[0];
  };
  write_model(1, "old");
  write_model(2, "new");
  EXPECT_EQ(load_bias(root / "old/m.lithe", {}), 1);
  fs::copy_file(root / "new/m.lithe", root / "m.lithe");
  EXPECT_EQ(load_bias(root / "m.lithe", {root / "old", root / "new"}), 2);
  EXPECT_THAT(get_error_message([&] { load_bias(root / "m.lithe", {root / "old"}); }),
              AllOf(HasSubstr("cannot open the kernel library"), HasSubstr("it is stale")));
}

TEST_F(Plugins, KernelLibraryIdentityIsChecked) {
  Executable executable = make_add_bias_program();
  executable.kernel_libraries[0].identity = "another";
  EXPECT_THAT(get_error_message([&] { load_model(executable); }), HasSubstr("expected 'another'"));
  executable.kernel_libraries[0].image = copy_bytes(std::as_bytes(std::span("junk")));
  EXPECT_THAT(get_error_message([&] { load_model(executable); }),
              HasSubstr("the system cannot load it: file too short"));
}

}  // namespace
}  // namespace lithe::assembly
