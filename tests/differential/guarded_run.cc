// guarded_run MODEL.onnx TARGET: runs a model's kernels with every input, weight, intermediate,
// output and scratch buffer against a guard page, so that a stray access ends the process.
//
// It interprets the printed IR in place of the VM, whose arena makes tensors adjacent. It supports
// no loops or plugins. Standard input contains runs, each a word that selects which end of the
// buffers to guard, and then the inputs. A tensor, there and on standard output, is its extents as
// words and its bytes.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/compiler/compiler.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/fold.h"
#include "core/compiler/ir/rewrite.h"
#include "core/compiler/text/text.h"
#include "core/plugin_host/library.h"

namespace lithe {
namespace {

using namespace ir;
using Ints = std::vector<std::int64_t>;

constexpr std::size_t kGuardBytes = 16 << 20;

enum class End : std::uint8_t { kFront, kBack };

// Fresh memory is all ones: NaN, to a kernel that reads what nothing wrote.
class GuardedMemory {
 public:
  GuardedMemory(std::size_t size_bytes, End end) {
    const auto page_bytes = static_cast<std::size_t>(getpagesize());
    const std::size_t open_bytes = (size_bytes + page_bytes - 1) / page_bytes * page_bytes;
    const std::size_t all_bytes = open_bytes + 2 * kGuardBytes;
    void* mapping = mmap(nullptr, all_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) fail("cannot map {} bytes", all_bytes);
    owner_ = {mapping, [=](void* start) { munmap(start, all_bytes); }};
    pages_ = {static_cast<std::byte*>(mapping) + kGuardBytes, open_bytes};
    bytes_ = end == End::kFront ? pages_.first(size_bytes) : pages_.last(size_bytes);
    allow(PROT_READ | PROT_WRITE);
    std::ranges::fill(pages_, std::byte{0xFF});
  }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  void allow(int protection) const { mprotect(pages_.data(), pages_.size(), protection); }

 private:
  std::shared_ptr<void> owner_;
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
};

// Runs a job's work items one at a time and in reverse, since they must be independent.
struct GuardedThreads : LitheThreads {
  End end;

  static std::int32_t run(const LitheThreads* self, const LitheJob* job) {
    if (job->count <= 0) return 0;
    const GuardedMemory scratch(job->scratch_bytes, static_cast<const GuardedThreads*>(self)->end);
    std::int32_t status = 0;
    for (std::int64_t item = job->count; status == 0 && item-- > 0;) {
      std::ranges::fill(scratch.bytes(), std::byte{0xFF});
      status = job->task(job->closure, item, item + 1, scratch.bytes().data());
    }
    return status;
  }
};

template <class T>
bool read(std::span<T> items) {
  return std::fread(items.data(), sizeof(T), items.size(), stdin) == items.size();
}

template <class T>
void write(std::span<T> items) {
  std::fwrite(items.data(), sizeof(T), items.size(), stdout);
}

class Run {
 public:
  Run(const LitheKernel* kernels, End end) : kernels_(kernels), end_(end) {}

  void read_input(Tensor input) {
    Ints shape(input.rank());
    read(std::span(shape));
    read(define(input, shape).bytes());
  }

  void execute(const Block& block) {
    for (const Statement* statement : block.statements) {
      std::visit([&](const auto& operation) { execute(operation, statement->results); },
                 statement->operation);
    }
  }

  void write_output(Tensor output) {
    write(std::span(find(output).shape));
    write(find(output).memory.bytes());
  }

 private:
  struct Stored {
    Ints shape;
    GuardedMemory memory;
  };

  const GuardedMemory& define(Tensor tensor, const Ints& shape) {
    Stored stored{shape, GuardedMemory(compute_size_bytes(tensor.dtype(), shape), end_)};
    return tensors_.emplace(tensor, stored).first->second.memory;
  }

  const Stored& find(Tensor tensor) {
    if (!tensors_.contains(tensor)) {
      const HostTensor& constant = tensor.defined_by<Constant>()->tensor;
      std::ranges::copy(constant.data.view, define(tensor, constant.shape).bytes().begin());
    }
    return tensors_.at(tensor);
  }

  Ints evaluate(std::span<const Sym> values) {
    Rewriter rewriter({.atom = [&](const Atom& atom) -> std::optional<Sym> {
      if (atom.source == nullptr) return std::nullopt;
      const Stored& source = find(Tensor(atom.source));
      if (atom.kind == AtomKind::kDimension) return source.shape[atom.ordinal];
      const HostTensor tensor{.dtype = atom.source->type.dtype,
                              .data = copy_bytes(source.memory.bytes())};
      return read_element(tensor, atom.ordinal).sym();
    }});
    Ints numbers;
    for (const Sym number : rewriter(values)) numbers.push_back(number.offset());
    return numbers;
  }

  template <class Operation>
  void execute(const Operation& /*operation*/, std::span<const Tensor> /*results*/) {
    fail("the model has more than kernels");
  }

  void execute(const Check& check, std::span<const Tensor> /*results*/) {
    if (evaluate({&check.condition, 1})[0] == 0) throw Error(check.message);
  }

  // The passes make these, to choose a kernel by the shapes.
  void execute(const Control& control, std::span<const Tensor> results) {
    if (control.kind != Control::Kind::kIf) fail("the model has a loop or a container");
    const Block& block = control.blocks[evaluate(control.integers)[0] != 0 ? 0 : 1];
    execute(block);
    for (std::size_t i = 0; i < results.size(); ++i) {
      tensors_.emplace(results[i], find(block.results[i]));
    }
  }

  void execute(const Reshape& reshape, std::span<const Tensor> results) {
    tensors_.emplace(results[0], Stored{evaluate(results[0].shape()), find(reshape.source).memory});
  }

  void execute(const Integers& integers, std::span<const Tensor> results) {
    const GuardedMemory& memory = define(results[0], evaluate(results[0].shape()));
    std::int64_t index = 0;
    for (const std::int64_t element : evaluate(integers.elements)) {
      write_element(integer(element, results[0].dtype()), memory.bytes(), index++);
    }
  }

  void execute(const KernelCall& call, std::span<const Tensor> results) {
    std::vector<void*> buffers;
    for (const Tensor result : results) {
      buffers.push_back(define(result, evaluate(result.shape())).bytes().data());
    }
    for (const Tensor input : call.inputs) {
      find(input).memory.allow(PROT_READ);
      buffers.push_back(find(input).memory.bytes().data());
    }
    if (call.is_in_place) {
      std::ranges::copy(find(call.inputs[0]).memory.bytes(), static_cast<std::byte*>(buffers[0]));
    }
    const GuardedThreads threads{{offsetof(LitheThreads, poll), GuardedThreads::run}, end_};
    const Ints integers = evaluate(call.integers);
    const std::int32_t error_code =
        kernels_[call.kernel](buffers.data(), integers.data(), &threads);
    if (error_code != 0) throw Error(call.error_messages.at(error_code - 1));
  }

  const LitheKernel* kernels_;
  End end_;
  std::unordered_map<Tensor, Stored, Hash> tensors_;
};

void run_model(const std::filesystem::path& path, const std::string& target) {
  std::string ir_text;
  Executable executable;
  lithe_compile_model({.path = path, .contents = read_file(path)},
                      {.targets = {target},
                       .print_after = "outline",
                       .on_print = [&](std::string_view printed) { ir_text = printed; }},
                      executable);
  const Context context;
  const Module module =
      text::parse({.contents = copy_bytes(std::as_bytes(std::span(ir_text)))}, {});
  std::vector<Plugin> plugins;
  plugins.reserve(executable.kernel_libraries.size());
  for (const KernelLibrary& library : executable.kernel_libraries) {
    plugins.push_back(open_plugin_image(library.image.view));
  }
  const Block& body = module.functions[0].body;
  for (std::int64_t end = 0; read(std::span(&end, 1));) {
    Run run(plugins.empty() ? nullptr : plugins[0].table->kernels, static_cast<End>(end));
    for (const Tensor input : body.parameters) run.read_input(input);
    run.execute(module.initializer);
    run.execute(body);
    for (const Tensor output : body.results) run.write_output(output);
  }
}

}  // namespace
}  // namespace lithe

int main(int count, char** arguments) try {
  if (count != 3) lithe::fail("usage: guarded_run MODEL.onnx TARGET");
  lithe::run_model(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
