// `lithe compile` and `lithe repack`: the commands that write artifacts.
#include <fmt/format.h>

#include "serializer/reader.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"
#include "tools/driver/overwrite_guard.h"

namespace lithe::cli {
namespace {

void report_written(const std::filesystem::path& output, const Stopwatch& stopwatch) {
  if (!is_stderr_terminal()) return;
  fmt::print(stderr, "Wrote {} ({}) in {}\n", escape_text(output.native()),
             format_size(std::filesystem::file_size(output)), format_duration(stopwatch.seconds()));
}

}  // namespace

void compile(const CompileArguments& arguments) {
  const Stopwatch stopwatch;
  ProgressLine progress;
  BuildOptions options = arguments.build;
  options.compile.on_progress = std::ref(progress);
  options.compile.on_print = [&](std::string_view text) {
    progress.erase();
    fmt::print("{}", text);
    std::fflush(stdout);
  };
  compile_to_file(open_model(arguments.model), arguments.output, options);
  progress.erase();
  report_written(arguments.output, stopwatch);
}

void repack(const RepackArguments& arguments) {
  const Stopwatch stopwatch;
  const Artifact artifact = read_artifact(
      arguments.artifact,
      {.purpose = Purpose::kCopy, .trust = fmt::to_string(fmt::join(arguments.trust, ","))});
  ProgressLine progress;
  WriteOptions options{.compression = arguments.compression,
                       .on_progress = std::bind_front(std::ref(progress), "writing")};
  if (artifact.authentic) options.key = load_signing_key(arguments.key_file);
  // The output may be the artifact itself, which is now in memory.
  const OverwriteGuard guard({arguments.output});
  guard.check_input("the signing key", arguments.key_file);
  guard.check_kernel_files(arguments.artifact, {});
  write_artifact(artifact.executable, arguments.output, options);
  progress.erase();
  if (!artifact.authentic) {
    fmt::print(stderr,
               "The output is unsigned, because --trust any skips signature verification\n");
  }
  report_written(arguments.output, stopwatch);
}

}  // namespace lithe::cli
