// The compiler, from the front end that LITHE_FUZZED_FORMAT names.

#include <string_view>

#include "core/compiler/compiler.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/onnx/import.h"
#include "core/compiler/text/text.h"
#include "plugins/standard/standard.h"
#include "tests/fuzz/target.h"

namespace lithe {

void fuzz_one_input(std::span<const std::byte> input) {
  const ModelSource source{.format = ModelSource::Format::LITHE_FUZZED_FORMAT,
                           .contents = copy_bytes(input)};
  const CompileOptions options{.targets = {"host"}, .standard_plugin = query_standard_plugin};
  // The rest of the compiler is 100 times slower than a front end, so it runs on a sample of
  // inputs.
  constexpr std::size_t kInputsPerCompilation = 64;
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  if (std::hash<std::string_view>()(text) % kInputsPerCompilation == 0) {
    Executable executable;
    return lithe_compile_model(source, options, executable);
  }
  const ir::Context context;
  if (source.format == ModelSource::Format::kText) {
    text::parse(source, options);
  } else {
    importer::import_model(source, options);
  }
}

}  // namespace lithe
