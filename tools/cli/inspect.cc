// `lithe inspect` and `lithe verify`. Neither executes an artifact's code.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "core/base/error.h"
#include "core/plugin_host/library.h"
#include "plugins/standard/standard.h"
#include "serializer/trust.h"
#include "tools/cli/commands.h"
#include "tools/cli/reports.h"
#include "tools/cli/terminal.h"
#include "vm/disassembler.h"
#include "vm/type_text.h"
#include "vm/verifier.h"

namespace lithe::cli {
namespace {

std::vector<RequiredOperator> find_required_operators(const Executable& executable) {
  const Plugin standard = open_linked_plugin(query_standard_plugin);
  std::set<RequiredOperator> required;
  for (const OperatorSite& site : executable.operator_sites) {
    const bool built_in =
        std::ranges::any_of(standard.operators(), [&](const LitheOperator* definition) {
          return site.domain == definition->domain && site.name == definition->name;
        });
    required.insert({site.domain, site.name, site.version, built_in});
  }
  return {required.begin(), required.end()};
}

Inspection inspect_artifact(const std::filesystem::path& path) {
  Inspection result{.artifact = read_artifact(path, {.purpose = Purpose::kInspect})};
  const Artifact& artifact = result.artifact;
  verify_bytecode(artifact.executable);
  for (const auto& [name, size] : artifact.parts) result.file_bytes += size.stored_bytes;
  result.trusted =
      artifact.authentic && Trust("").accepts(parse_public_key(artifact.signer, "signer"));
  result.operators = find_required_operators(artifact.executable);
  return result;
}

std::string format_signer(const Inspection& inspection) {
  if (inspection.artifact.signer.empty()) return "not signed";
  return fmt::format("signed by {}, which you {}", inspection.artifact.signer,
                     inspection.trusted ? "trust" : "have not trusted");
}

void print_signatures(const Executable& executable) {
  const auto print_ports = [&](std::string_view direction, const std::vector<Port>& ports) {
    for (const Port& port : ports) {
      fmt::print("  {:<7}{}: {}\n", direction, escape_text(port.name),
                 escape_text(to_text(port.type, executable.data_types)));
    }
  };
  for (const Entry& entry : executable.entries) {
    fmt::print("\nEntry {}\n", escape_text(entry.name));
    print_ports("input", entry.inputs);
    print_ports("output", entry.outputs);
  }
  for (const DataType& type : executable.data_types) {
    fmt::print("\nType {}\n", escape_text(type.name));
    for (const auto& [tag, constructor] : std::views::enumerate(type.constructors)) {
      std::vector<std::string> fields;
      fields.reserve(constructor.fields.size());
      for (const ValueType& field : constructor.fields) {
        fields.push_back(escape_text(to_text(field, executable.data_types)));
      }
      fmt::print("  tag {}  {}({})\n", tag, escape_text(constructor.name), fmt::join(fields, ", "));
    }
  }
}

void print_requirements(const Inspection& inspection) {
  const Executable& executable = inspection.artifact.executable;
  fmt::print("\nKernels: {}\n", executable.kernel_count);
  for (const KernelLibrary& library : executable.kernel_libraries) {
    fmt::print("  {:<16}{}\n", escape_text(library.target),
               library.external_sha256 ? fmt::format("external, SHA-256 {:02x}",
                                                     fmt::join(*library.external_sha256, ""))
                                       : "embedded");
  }
  if (!inspection.operators.empty()) fmt::print("\nPlugin operators\n");
  for (const RequiredOperator& required : inspection.operators) {
    fmt::print("  {}.{} version {}{}\n", escape_text(required.domain), escape_text(required.name),
               required.version, required.built_in ? " (built in)" : "");
  }
  if (!executable.plugins.empty()) fmt::print("\nEmbedded plugins\n");
  for (const EmbeddedPlugin& plugin : executable.plugins) {
    fmt::print("  {}\n", escape_text(plugin.name));
  }
}

void print_inspection(const std::filesystem::path& path, const Inspection& inspection) {
  constexpr std::size_t kMaxValueBytes = 200;
  const Artifact& artifact = inspection.artifact;
  fmt::print("{}: {}, format version {}, compression {}\n{}\n", escape_text(path.native()),
             format_size(inspection.file_bytes), artifact.format_version,
             artifact.compressed ? "zstd" : "none", format_signer(inspection));
  print_signatures(artifact.executable);
  print_requirements(inspection);
  if (!artifact.executable.metadata.empty()) fmt::print("\nMetadata\n");
  for (const auto& [name, value] : artifact.executable.metadata) {
    fmt::print("  {}: {}\n", escape_text(name), escape_text(truncate_text(value, kMaxValueBytes)));
  }
  fmt::print("\n{:<26}{:>10}{:>10}\n", "Bytes", "stored", "decoded");
  for (const auto& [name, size] : artifact.parts) {
    fmt::print("  {:<24}{:>10}{:>10}\n", escape_text(name), format_size(size.stored_bytes),
               format_size(size.decoded_bytes));
  }
  if (inspection.bytecode) fmt::print("\n{}", escape_lines(*inspection.bytecode));
}

}  // namespace

void inspect(const InspectArguments& arguments) {
  Inspection inspection = inspect_artifact(arguments.artifact);
  if (arguments.bytecode) inspection.bytecode = disassemble(inspection.artifact.executable);
  arguments.json ? fmt::print("{}", to_json(inspection))
                 : print_inspection(arguments.artifact, inspection);
}

void verify(const VerifyArguments& arguments) {
  const Inspection inspection = inspect_artifact(arguments.artifact);
  const std::string& signer = inspection.artifact.signer;
  if (arguments.signer && signer != to_text(parse_public_key(*arguments.signer, "--signer"))) {
    fail("'{}' has the signer {}, expected {}", arguments.artifact.native(),
         signer.empty() ? "none" : signer, *arguments.signer);
  }
  fmt::print("{}: intact, and {}\n", escape_text(arguments.artifact.native()),
             format_signer(inspection));
}

}  // namespace lithe::cli
