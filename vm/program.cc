#include "vm/program.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "core/base/bytecode.h"
#include "core/plugin_host/architecture.h"
#include "plugins/standard/standard.h"
#include "vm/kernel_library.h"
#include "vm/verifier.h"

namespace lithe::vm {
namespace {

std::vector<PreparedOperator> prepare_operators(const Executable& executable,
                                                const PluginSearch& search) {
  if (executable.operator_sites.empty()) return {};
  std::vector<Plugin> loaded_plugins{open_linked_plugin(query_standard_plugin)};
  std::string skipped_plugins;
  for (const EmbeddedPlugin& embedded : executable.plugins) {
    const std::optional<Architecture> architecture = find_image_architecture(embedded.image.view);
    if (architecture && architecture != kHostArchitecture) {
      skipped_plugins +=
          fmt::format("\n  skipped the embedded '{}': it is built for {}, expected {}",
                      embedded.name, get_name(*architecture), get_name(kHostArchitecture));
      continue;
    }
    try {
      loaded_plugins.push_back(open_plugin_image(embedded.image.view));
    } catch (const Error& error) {
      fail("cannot open the embedded plugin '{}': {}", embedded.name, error.what());
    }
  }
  OperatorFinder finder(std::move(loaded_plugins), search.plugin_path);
  std::vector<PreparedOperator> operators;
  operators.reserve(executable.operator_sites.size());
  for (const OperatorSite& site : executable.operator_sites) {
    try {
      operators.emplace_back(finder.require(site.domain, site.name, site.version), site,
                             site.outputs.size());
    } catch (const Error& error) {
      fail("{}: {}{}", describe(site), error.what(), skipped_plugins);
    }
  }
  return operators;
}

// Traces each result of the last Return back through Views to an Alloc. It ignores control flow,
// since a wrong guess only costs a copy.
std::vector<const std::uint32_t*> find_output_allocations(const Function& function,
                                                          std::span<const Instruction> code) {
  const auto reversed = std::views::reverse(code);
  const auto last = std::ranges::find(reversed, Opcode::kReturn, &Instruction::opcode);
  if (last == reversed.end()) return {};
  const std::span<const std::uint32_t> results = last->operands[0].words;
  std::vector<const std::uint32_t*> allocations(results.size());
  std::multimap<std::uint32_t, std::size_t> pending_results;  // register to result index
  for (std::size_t i = 0; i < results.size(); ++i) pending_results.emplace(results[i], i);
  for (const Instruction& instruction : std::ranges::subrange(last, reversed.end())) {
    if (instruction.opcode != Opcode::kAlloc && instruction.opcode != Opcode::kView) continue;
    auto node = pending_results.extract(instruction.operands[0].words[0]);
    if (node.empty()) continue;
    if (instruction.opcode == Opcode::kAlloc) {
      allocations[node.mapped()] = &function.code[instruction.offset];
    } else {
      node.key() = instruction.operands[1].words[0];
      pending_results.insert(std::move(node));
    }
  }
  return allocations;
}

using ByteRange = std::span<const std::byte>;

void discard_pages(const std::byte* begin, const std::byte* end) {
  if (begin >= end) return;
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  void* start = const_cast<std::byte*>(begin);
  auto size_bytes = static_cast<std::size_t>(end - begin);
  if (std::align(page_bytes, page_bytes, start, size_bytes) == nullptr) return;
  madvise(start, size_bytes / page_bytes * page_bytes, MADV_DONTNEED);
}

// All the ranges are parts of one allocation, so dropping a reference to one frees nothing. This
// releases the gaps between the live ranges, since equal tensors share bytes and small ones pages.
void discard_dead_ranges(std::span<const ByteRange> dead, std::vector<ByteRange> live) {
  if (dead.empty()) return;
  const auto get_begin = [](ByteRange range) { return range.data(); };
  const auto get_end = [](ByteRange range) { return range.data() + range.size(); };
  const std::byte* cursor = std::ranges::min(dead | std::views::transform(get_begin));
  const std::byte* end = std::ranges::max(dead | std::views::transform(get_end));
  std::ranges::sort(live, {}, get_begin);
  for (const ByteRange range : live) {
    discard_pages(cursor, std::min(get_begin(range), end));
    cursor = std::max(cursor, get_end(range));
  }
  discard_pages(cursor, end);
}

}  // namespace

std::string describe(const OperatorSite& site) { return site.node.empty() ? site.name : site.node; }

Program::Program(Executable source, const PluginSearch& search) : executable(std::move(source)) {
  verify_bytecode(executable);
  operators = prepare_operators(executable, search);
  executable.plugins.clear();
  if (!executable.kernel_sites.empty()) {
    if (executable.kernel_libraries.empty())
      fail("it has kernel call sites, but no kernel library");
    kernel_library_ =
        open_kernel_library(executable.kernel_libraries.front(), executable.kernel_count, search);
    executable.kernel_libraries.front().image = {};
  }
  for (const KernelSite& site : executable.kernel_sites) {
    kernels.push_back(kernel_library_.table->kernels[site.kernel]);
  }
  for (std::uint32_t function = 0; function < executable.functions.size(); ++function) {
    captureless_closures.push_back({{{0}, Object::Kind::kClosure}, function});
  }

  constants.resize(executable.constants.size() + executable.derived_constants);
  constant_objects_.resize(constants.size());
  stored_constants_.reserve(executable.constants.size());
  for (HostTensor& tensor : std::exchange(executable.constants, {})) {
    const std::size_t index = stored_constants_.size();
    set_constant(index, stored_constants_.emplace_back(std::move(tensor))->get());
  }
  analyze_code();
}

void Program::add_derived_constants(std::vector<OwnedValue> values) {
  derived_constants_ = std::move(values);
  for (std::size_t i = 0; i < derived_constants_.size(); ++i) {
    set_constant(stored_constants_.size() + i, derived_constants_[i]->tensor);
  }
  std::vector<ByteRange> live;
  std::vector<ByteRange> dead;
  for (const auto& [index, constant] :
       constant_objects_ | std::views::take(stored_constants_.size()) | std::views::enumerate) {
    if (constant.dtype() == DType::kString || constant.size_bytes == 0) continue;
    (reachable_constants_[index] ? live : dead).emplace_back(constant.bytes(), constant.size_bytes);
  }
  for (const OperatorSite& site : executable.operator_sites) {
    for (const Attribute& attribute : site.attributes | std::views::values) {
      const auto* tensor = std::get_if<HostTensor>(&attribute);
      if (tensor != nullptr && !tensor->data.view.empty()) live.push_back(tensor->data.view);
    }
  }
  discard_dead_ranges(dead, std::move(live));
  for (std::size_t i = 0; i < stored_constants_.size(); ++i) {
    if (reachable_constants_[i]) continue;
    constants[i] = nullptr;
    stored_constants_[i].reset();
  }
}

void Program::set_constant(std::size_t index, const LitheTensor& tensor) {
  const std::size_t size_bytes = tensor.count * get_byte_width(static_cast<DType>(tensor.dtype));
  constant_objects_[index] = {{{0}, Object::Kind::kTensor}, tensor, size_bytes};
  constants[index] = &constant_objects_[index];
}

void Program::analyze_code() {
  std::vector<std::vector<Instruction>> decoded;
  for (const Function& function : executable.functions) {
    for (const Instruction& instruction : decoded.emplace_back(decode(function.code))) {
      for (const Instruction::Operand& operand : instruction.operands) {
        max_list_length = std::max(max_list_length, operand.words.size());
      }
    }
  }
  std::vector<std::uint32_t> pending;
  for (const Entry& entry : executable.entries) {
    pending.push_back(entry.function);
    output_allocations.push_back(
        find_output_allocations(executable.functions[entry.function], decoded[entry.function]));
    output_allocations.back().resize(entry.outputs.size());
  }
  reachable_constants_.resize(constants.size());
  while (!pending.empty()) {
    // Moving a function's code out marks it as visited.
    const std::vector<Instruction> code = std::exchange(decoded[pending.back()], {});
    pending.pop_back();
    for (const Instruction& instruction : code) {
      for (const auto& [letter, is_list, words] : instruction.operands) {
        for (const std::uint32_t word : words) {
          if (letter == 'f') pending.push_back(word);
          if ((letter == 'o' || letter == 'a') && word != kAbsent && (word & kConstantBit) != 0) {
            reachable_constants_[word & ~kConstantBit] = true;
          }
        }
      }
    }
  }
}

}  // namespace lithe::vm
