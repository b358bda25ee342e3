#include "vm/model.h"

#include <algorithm>
#include <utility>

#include "serializer/mapped_weights.h"
#include "vm/context_pool.h"

using lithe::fail;
using lithe::vm::ExecutionContext;

namespace {

template <class Named>
std::string join_names(const std::vector<Named>& items) {
  std::string names;
  for (const Named& item : items)
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", item.name);
  return names;
}

}  // namespace

LitheModel::LitheModel(lithe::Artifact artifact, const lithe::vm::PluginSearch& search, int threads)
    : mapped_weights_(std::move(artifact.mapped_weights)),
      program_(std::move(artifact.executable), search),
      signature_(program_.executable, artifact.authentic ? artifact.signer : "",
                 lithe::ThreadPoolContext(threads).thread_count()) {
  if (program_.executable.initializer) {
    // Not a pooled context, whose heap would cache the initializer's temporaries.
    program_.add_derived_constants(ExecutionContext().run_initializer(program_, info().threads));
  }
  if (mapped_weights_) mapped_weights_->check_after_use();
}

// The pool does not track which model needs which memory. The other models' next runs reallocate.
LitheModel::~LitheModel() {
  program_.footprint_history->clear();
  lithe::vm::free_idle_contexts();
}

std::size_t LitheModel::find_entry(std::string_view name) const {
  const std::vector<lithe::Entry>& entries = program_.executable.entries;
  const auto entry = std::ranges::find(entries, name, &lithe::Entry::name);
  if (entry == entries.end())
    fail("there is no entry '{}'; the model has {}", name, join_names(entries));
  return entry - entries.begin();
}

void LitheModel::run(const LitheRunOptions& options, std::span<const LitheValue* const> inputs,
                     std::span<LitheValue*> outputs) const {
  const std::vector<lithe::Entry>& entries = program_.executable.entries;
  if (options.entry >= entries.size()) {
    fail("entry index is {}, expected less than {}", options.entry, entries.size());
  }
  const lithe::Entry& entry = entries[options.entry];
  if (inputs.size() != entry.inputs.size()) {
    fail("entry '{}': input_count is {}, expected {} ({})", entry.name, inputs.size(),
         entry.inputs.size(), join_names(entry.inputs));
  }
  if (outputs.size() != entry.outputs.size()) {
    fail("entry '{}': output_count is {}, expected {} ({})", entry.name, outputs.size(),
         entry.outputs.size(), join_names(entry.outputs));
  }
  if (mapped_weights_) mapped_weights_->check_before_use();
  lithe::vm::acquire_context()->run(program_, info().threads, options, inputs, outputs);
  if (mapped_weights_) mapped_weights_->check_after_use();
}
