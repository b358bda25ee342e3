// The `lithe` command: its arguments, its help and its exit statuses.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "core/base/cpu.h"
#include "core/base/error.h"
#include "core/base/thread_pool.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace lithe::cli {
namespace {

constexpr int kStatusInvalidInput = 1;
constexpr int kStatusUsageError = 2;

// Passes each value to `parse` verbatim: CLI11's own conversion would truncate a path at its first
// space, and split a value in brackets into a list. An Error from `parse` is a usage error.
template <class Parse>
CLI::Option* add_parsed_option(CLI::App& command, const std::string& name,
                               const std::string& type_name, const std::string& help, Parse parse) {
  const auto callback = [=](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) parse(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
    return true;
  };
  return command.add_option(name, CLI::callback_t(callback), help)->type_name(type_name);
}

CLI::Option* make_repeatable(CLI::Option* option) { return option->take_all(); }

template <class Text>
CLI::Option* add_string_option(CLI::App& command, const std::string& name,
                               const std::string& type_name, const std::string& help, Text& text) {
  return add_parsed_option(command, name, type_name, help,
                           [&text](const std::string& value) { text = value; });
}

template <class Text>
CLI::Option* add_string_option(CLI::App& command, const std::string& name,
                               const std::string& type_name, const std::string& help,
                               std::vector<Text>& list) {
  return make_repeatable(
      add_parsed_option(command, name, type_name, help,
                        [&list](const std::string& value) { list.emplace_back(value); }));
}

// The arguments live as long as the subcommand, which runs once they are parsed.
template <class Arguments>
std::pair<CLI::App&, Arguments&> add_command(CLI::App& app, const std::string& name,
                                             void (*action)(const Arguments&),
                                             const std::string& summary,
                                             const std::string& examples) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(name, summary)->footer("Examples:" + examples);
  command->callback([=] { action(*arguments); });
  return {*command, *arguments};
}

void add_plugin_path(CLI::App& command, std::vector<std::filesystem::path>& directories) {
  add_string_option(command, "--plugin-path", "DIR",
                    "Search this directory first for plugins (repeatable)", directories);
}

void add_trust(CLI::App& command, std::vector<std::string>& trust) {
  add_string_option(command, "--trust", "KEY|any",
                    "Also accept this signer, or any file (repeatable)", trust);
}

void add_key_file(CLI::App& command, std::filesystem::path& key_file) {
  add_string_option(command, "--key", "FILE", "Use this private key instead of your own", key_file);
}

CLI::Option* add_compression(CLI::App& command, Compression& compression) {
  return add_parsed_option(command, "--compress", "zstd|none",
                           "With none, weights are mapped and shared",
                           [&](const std::string& text) { compression = parse_compression(text); });
}

void add_precision(CLI::App& command, auto& precision) {
  add_parsed_option(command, "--precision", "highest|high",
                    "With highest, no Winograd or fast-math rewrites; by default high",
                    [&](const std::string& text) { precision = parse_precision(text); });
}

void add_shapes(CLI::App& command, CompileOptions& options) {
  make_repeatable(add_parsed_option(
      command, "--shape", "INPUT=?x576",
      "Compile for this shape, where ? stays dynamic (repeatable)", [&](const std::string& text) {
        const std::size_t equals = text.rfind('=');
        if (equals == std::string::npos) fail("the value is '{}', expected INPUT=SHAPE", text);
        options.shapes[text.substr(0, equals)] = parse_shape(text.substr(equals + 1));
      }));
}

void add_workload(CLI::App& command, WorkloadArguments& workload) {
  add_string_option(command, "model", "FILE", "A .lithe, or an .onnx or .lir to compile first",
                    workload.model)
      ->required();
  add_string_option(command, "--entry", "NAME", "The function to run; by default the first",
                    workload.entry);
  add_string_option(command, "-i,--input", "NAME=VALUE",
                    "A .npy or .pb file, a literal such as 16000 or [[1,2]],\n"
                    "or zeros:SHAPE, ones:SHAPE or random:SHAPE (repeatable)",
                    workload.inputs.assignments);
  add_string_option(command, "--inputs", "FILE.npz", "Inputs by name", workload.inputs.archives);
  command
      .add_option("--threads", workload.load.threads,
                  "Thread count; by default, every available CPU")
      ->check(CLI::Range(0, kMaxThreads).description(""));
  add_trust(command, workload.load.trust);
  add_plugin_path(command, workload.load.plugin_path);
  add_shapes(command, workload.compile);
  add_precision(command, workload.precision);
}

void add_repetition(CLI::App& command, Repetition& repetition) {
  CLI::Option* seconds = command.add_option("--seconds", repetition.seconds, "Run for this long");
  seconds->check(CLI::Range(0.0, 1e9).description(""))->capture_default_str();
  command.add_option("--runs", repetition.run_count, "Run this many times")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->excludes(seconds);
}

void add_compile(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "compile", compile, "Compile a model into one .lithe file", R"(
  lithe compile model.onnx -o model.lithe
  lithe compile model.onnx -o model.lithe --target host --shape 'input=?x576'
  lithe compile model.onnx -o model.lithe --target x86-64-v3,aarch64)");
  BuildOptions& build = arguments.build;
  add_string_option(command, "model", "FILE", "An ONNX model, or a .lir program", arguments.model)
      ->required();
  add_string_option(command, "-o,--output", "FILE", "The artifact to write", arguments.output)
      ->required();
  add_string_option(command, "--target", "LIST",
                    fmt::format("host, or some of {}; by default, all for this architecture",
                                fmt::join(kTargetNames, ", ")),
                    build.compile.targets)
      ->delimiter(',')
      ->each([](const std::string& name) {
        if (name == "host" || std::ranges::contains(kTargetNames, name)) return;
        throw CLI::ValidationError(
            fmt::format("'{}' is not one of host, {}", name, fmt::join(kTargetNames, ", ")));
      });
  add_shapes(command, build.compile);
  add_precision(command, build.compile.precision);
  add_compression(command, build.compression);
  add_parsed_option(command, "--kernels", "embedded|external",
                    "With external, kernels are separate files next to the artifact",
                    [&](const std::string& text) { build.kernels = parse_kernel_placement(text); });
  add_plugin_path(command, build.compile.plugin_path);
  command.add_flag("--embed-plugins", build.embed_plugins, "Embed the required operator plugins");
  add_key_file(command, build.key_file);
  add_string_option(command, "--print-after", "PASS", "Print the IR after this pass",
                    build.compile.print_after);
  add_string_option(command, "--disable-pass", "PASS", "Skip this optimization pass (repeatable)",
                    build.compile.disabled_passes);
}

void add_run(CLI::App& app) {
  const auto [command, arguments] = add_command(app, "run", run, "Run a model once", R"(
  lithe run model.lithe --input x=x.npy --input sr=16000
  lithe run model.lithe --inputs inputs.npz -o outputs.npz
  lithe run model.onnx --input x=input_0.pb --expect y=output_0.pb)");
  add_workload(command, arguments.workload);
  add_string_option(command, "-o,--output", "FILE.npz",
                    "Save the outputs, instead of printing a summary", arguments.output);
  add_string_option(command, "--expect", "NAME=VALUE",
                    "Fail unless an output matches this (repeatable)",
                    arguments.expected.assignments);
  add_string_option(command, "--expected", "FILE.npz", "Expected outputs by name",
                    arguments.expected.archives);
  command
      .add_option("--tolerance", arguments.tolerance,
                  "Maximum float difference, as a fraction of the largest expected magnitude")
      ->check(CLI::Range(0.0, 1e9).description(""))
      ->capture_default_str();
  command
      .add_option("--timeout", arguments.timeout_seconds, "Stop the run after this many seconds")
      ->check(CLI::Range(0.0, 1e9).description(""));
}

void add_inspect(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "inspect", inspect, "Show an artifact's contents without executing it", R"(
  lithe inspect model.lithe
  lithe inspect model.lithe --json)");
  add_string_option(command, "artifact", "FILE", "A .lithe file", arguments.artifact)->required();
  command.add_flag("--json", arguments.json, "Print JSON");
  command.add_flag("--bytecode", arguments.bytecode, "List the bytecode too");
}

void add_verify(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "verify", verify, "Check an artifact's integrity without executing it", R"(
  lithe verify model.lithe
  lithe verify model.lithe --signer "$PUBLISHER_KEY")");
  add_string_option(command, "artifact", "FILE", "A .lithe file", arguments.artifact)->required();
  add_string_option(command, "--signer", "KEY", "Also fail unless this key signed it",
                    arguments.signer);
}

void add_repack(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "repack", repack, "Compress or decompress an artifact", R"(
  lithe repack model.lithe -o mapped.lithe --compress none)");
  add_string_option(command, "artifact", "FILE", "A .lithe file", arguments.artifact)->required();
  add_string_option(command, "-o,--output", "FILE",
                    "The artifact to write, which may be the same file", arguments.output)
      ->required();
  add_compression(command, arguments.compression);
  add_trust(command, arguments.trust);
  add_key_file(command, arguments.key_file);
}

void add_bench(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "bench", bench, "Measure a model's load time, latency and memory", R"(
  lithe bench model.lithe --inputs inputs.npz
  lithe bench model.lithe --input x=random:1x3x224x224 --threads 1 --json)");
  add_workload(command, arguments.workload);
  add_repetition(command, arguments.repetition);
  command.add_flag("--json", arguments.json, "Print JSON");
}

void add_profile(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "profile", profile, "Time each kernel against this machine's limits", R"(
  lithe profile model.lithe --inputs inputs.npz --top 10
  lithe profile model.onnx --input x=random:1x3x224x224 --trace trace.json)");
  add_workload(command, arguments.workload);
  add_repetition(command, arguments.repetition);
  command.add_option("--top", arguments.max_row_count,
                     "List this many rows, and aggregate the remainder");
  command.add_flag("--in-order", arguments.in_order,
                   "Sort kernels by execution order, not by time");
  add_string_option(command, "--trace", "FILE.json", "Save a trace of one run, for Perfetto",
                    arguments.trace);
  command.add_flag("--json", arguments.json, "Print JSON");
}

void add_plugins(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "plugins", plugins, "List the plugins found, and the files skipped", R"(
  lithe plugins --plugin-path build/plugins)");
  add_plugin_path(command, arguments.plugin_path);
}

void add_key(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "key", key, "Print the public key that your artifacts are signed by", R"(
  lithe key
  lithe key --new release.key)");
  add_key_file(command, arguments.key_file);
  add_string_option(command, "--new", "FILE",
                    "Create a separate private key, such as for CI builds", arguments.new_file)
      ->excludes("--key");
}

void add_trust_command(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "trust", trust, "Trust a public key, or list the trusted keys", R"(
  lithe trust "$PUBLISHER_KEY"
  lithe trust --remove "$PUBLISHER_KEY"
  lithe trust)");
  CLI::Option* keys = add_string_option(command, "keys", "KEY",
                                        "Public keys, as `lithe key` prints them", arguments.keys);
  keys->expected(1, -1)->allow_extra_args();
  command.add_flag("--remove", arguments.remove, "Stop trusting them")->needs(keys);
}

int report_error(int status, std::string_view message) {
  std::fflush(stdout);
  std::fputs(
      fmt::format("lithe: {}\n", escape_lines(redact_private_keys(std::string(message)))).c_str(),
      stderr);
  return status;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Compiles neural networks with dynamic shapes, and runs them.", "lithe");
  app.footer(R"(Examples:
  lithe compile model.onnx -o model.lithe
  lithe run model.lithe --input x=x.npy -o outputs.npz
  lithe run --help

The exit status is 1 for an invalid model, input or artifact, and 2 for a usage error.)");
  app.set_version_flag("--version", fmt::format("lithe {}", lithe_version()));
  app.require_subcommand(0, 1);
  for (const auto add_subcommand :
       {add_compile, add_run, add_inspect, add_verify, add_repack, add_bench, add_profile,
        add_plugins, add_key, add_trust_command}) {
    add_subcommand(app);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto subcommands = app.get_subcommands();
    return report_error(kStatusUsageError,
                        fmt::format("{}\nSee `lithe {}--help`.", error.what(),
                                    subcommands.empty() ? "" : subcommands[0]->get_name() + ' '));
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kStatusUsageError;
  }
  if (std::fflush(stdout) != 0) fail("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace lithe::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // exceeding RLIMIT_FSIZE is then a write error
  try {
    return lithe::cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    return lithe::cli::report_error(lithe::cli::kStatusInvalidInput, "out of memory");
  } catch (const lithe::InternalError& error) {
    return lithe::cli::report_error(lithe::cli::kStatusInvalidInput,
                                    fmt::format("{}\nThis is a bug in Lithe.", error.what()));
  } catch (const std::exception& error) {
    return lithe::cli::report_error(lithe::cli::kStatusInvalidInput, error.what());
  }
}
