#include "core/compiler/lowering/outline.h"

#include <algorithm>
#include <utility>

#include "core/compiler/ir/kernel.h"
#include "core/compiler/lowering/lowering.h"
#include "core/compiler/lowering/stages.h"

namespace lithe::lowering {
namespace {

// Whether the VM can compute the atom before the kernel runs.
bool is_known_outside(const Atom& atom) {
  return atom.indices.empty() &&
         std::ranges::none_of(collect_atoms(Sym::of(atom)), [](const Atom* part) {
           return part->kind == AtomKind::kRead || part->kind == AtomKind::kArgument;
         });
}

// The source of a Map that copies all of its elements to the same addresses.
std::optional<Tensor> find_reshaped_source(const Map* map) {
  if (map == nullptr || !map->body.is(ScalarOp::kLoad) || !map->store_indices.empty()) {
    return std::nullopt;
  }
  const Tensor source(map->body->tensor);
  const Shape shape = get_extents(map->indices);
  const bool is_reshape = count_elements(source.shape()) == count_elements(shape) &&
                          get_address(map->body) == flatten(map->indices, shape);
  return is_reshape ? std::optional(source) : std::nullopt;
}

// Whether the VM may hold the only reference to the tensor, as to a loop-carried one. Copying any
// other result of a kernel costs no more than computing it did, and keeps both in the arena.
bool may_be_unshared(Tensor tensor, const Module& module) {
  if (const auto* call = tensor.defined_by<KernelCall>()) return call->is_in_place;
  if (tensor->statement != nullptr) return tensor.defined_by<Control>() != nullptr;
  return std::ranges::none_of(module.functions, [&](const ir::Function& function) {
    return function.is_entry && std::ranges::contains(function.body.parameters, tensor);
  });
}

bool loads_tensor(const ExpressionNodes& nodes, Tensor tensor) {
  return std::ranges::any_of(nodes.scalars, [&](Scalar node) {
    return node.is(ScalarOp::kLoad) && Tensor(node->tensor) == tensor;
  });
}

// The base of a Scatter that should update it in place, in time proportional to the updates.
Tensor find_updated_tensor(const Statement& statement, const Module& module) {
  const auto* scatter = std::get_if<Scatter>(&statement.operation);
  const auto base = find_reshaped_source(scatter == nullptr ? nullptr : &scatter->base);
  const bool is_eligible = base && base->rank() > 0 &&
                           base->shape() == statement.results[0].shape() &&
                           may_be_unshared(*base, module) &&
                           !loads_tensor(collect_nodes({}, scatter->target_indices), *base);
  return is_eligible ? *base : Tensor();
}

decltype(Kernel::body) make_kernel_body(Statement& statement) {
  if (const auto* prefix = std::get_if<Prefix>(&statement.operation)) return *prefix;
  if (const auto* scatter = std::get_if<Scatter>(&statement.operation)) return *scatter;
  StageList list = make_stages(statement);
  const auto* tiles = std::get_if<Control>(&statement.operation);
  if (tiles != nullptr && tiles->kind == Control::Kind::kSequentialTiles) {
    for (const Stage& stage : std::span(list.stages).first(list.stages.size() - 1)) {
      statement.results.emplace_back(stage.store.buffer)->statement = &statement;
    }
  }
  return list;
}

}  // namespace

// Numbers buffers, integers, indices and error messages in order of first use. Expressions are
// interned, so two kernels are then equal exactly when the ids of their expressions are.
class Outliner::Renamer {
 public:
  Renamer(Outliner& outliner, std::span<const Tensor> results, Tensor updated)
      : outliner_(outliner),
        rewrite_({.atom = [this](const Atom& atom) { return rename_atom(atom); },
                  .before = [this](Scalar node) { return rename_load(node); },
                  .build = [this](ScalarNode node) { return rename_check(std::move(node)); }}) {
    for (const Tensor result : results) add_buffer(result);
    call.is_in_place = static_cast<bool>(updated);
    if (updated) add_buffer(call.inputs.emplace_back(updated));
  }

  void rename(StageList& list) {
    rename(list.tile_counts);
    for (Stage& stage : list.stages) {
      Store& store = stage.store;
      if (!buffers_.contains(store.buffer)) {
        const Sym size = rewrite_(store.buffer.shape()[0]);
        buffers_[store.buffer] = get_buffer(-std::ssize(buffers_), store.buffer.dtype(), size);
      }
      store.buffer = buffers_[store.buffer];
      rename(stage.indices);
      rename(store.value);
      rename(store.address);
      rename(store.condition);
      structure.insert(structure.end(), {stage.unrolled_count, store.buffer.hash()});
    }
  }

  void rename(Prefix& prefix) {
    rename(prefix.terms);
    structure.insert(structure.end(), {prefix.axis, std::to_underlying(prefix.combiner)});
  }

  void rename(Scatter& scatter) {
    rename(scatter.base);
    rename(scatter.updates);
    rename(scatter.target_indices);
    structure.push_back(std::to_underlying(scatter.combiner.value_or(ScalarOp::kLiteral)));
  }

  KernelCall call;
  Kernel kernel;
  std::vector<std::size_t> structure;

 private:
  void rename(Map& map) {
    rename(map.indices);
    rename(map.body);
  }

  void rename(std::vector<Sym>& syms) {
    structure.push_back(syms.size());
    for (Sym& sym : syms) rename(sym);
  }

  void rename(Sym& sym) {
    sym = rewrite_(sym);
    structure.append_range(get_identity(sym));
  }

  void rename(Scalar& scalar) {
    scalar = rewrite_(scalar);
    structure.push_back(scalar.hash());
  }

  Tensor get_buffer(std::int64_t ordinal, DType dtype, Sym size) {
    Tensor& buffer = outliner_.buffers_[{ordinal, dtype, size.hash()}];
    if (!buffer) buffer = make_buffer(dtype, size);
    return buffer;
  }

  void add_buffer(Tensor tensor) {
    buffers_[tensor] = get_buffer(std::ssize(kernel.buffers), tensor.dtype(), kMaxExtent);
    kernel.buffers.push_back(buffers_[tensor]);
  }

  std::optional<Sym> rename_atom(const Atom& atom) {
    if (atom.kind == AtomKind::kIndex) {
      const Sym extent = rewrite_(atom.operands[0]);
      return make_canonical_index(index_count_++, extent, atom.range);
    }
    if (!is_known_outside(atom)) return std::nullopt;
    call.integers.push_back(Sym::of(atom));
    return kernel.integers.emplace_back(make_argument(std::ssize(kernel.integers), atom.range));
  }

  std::optional<Scalar> rename_load(Scalar node) {
    if (!node.is(ScalarOp::kLoad)) return std::nullopt;
    const Sym address = rewrite_(get_address(node));
    const Tensor source(node->tensor);
    if (!buffers_.contains(source)) add_buffer(call.inputs.emplace_back(source));
    return buffers_[source][{address}];
  }

  Scalar rename_check(ScalarNode node) {
    if (node.op == ScalarOp::kChecked) {
      std::vector<std::string>& messages = call.error_messages;
      if (!std::ranges::contains(messages, node.message)) messages.push_back(node.message);
      node.bits =
          1 + (std::ranges::find(messages, std::exchange(node.message, {})) - messages.begin());
    }
    return make(std::move(node));
  }

  Outliner& outliner_;
  Rewriter rewrite_;
  ValueMap<Tensor> buffers_;
  std::int64_t index_count_ = 0;
};

KernelCall Outliner::outline(Statement& statement, Tensor updated) {
  const decltype(Kernel::body) original_body = make_kernel_body(statement);
  Renamer renamer(*this, statement.results, updated);
  Kernel& kernel = renamer.kernel;
  kernel.body = original_body;
  std::visit([&](auto& body) { renamer.rename(body); }, kernel.body);

  std::vector<std::size_t>& structure = renamer.structure;
  structure.insert(structure.end(),
                   {kernel.body.index(), kernel.buffers.size(), kernel.integers.size()});
  const auto [entry, is_new] = kernels_by_structure_.emplace(std::move(structure), kernels_.size());
  if (is_new) kernels_.push_back(std::move(kernel));
  renamer.call.kernel = entry->second;
  return std::move(renamer.call);
}

void outline_kernels(Module& module, const PassContext& /*context*/) {
  Outliner outliner(module.kernels);
  edit_statements(module, [&](Statement& statement) {
    if (!is_kernel(statement.operation) && !is_tiled_block(statement.operation)) return;
    if (const auto source = find_reshaped_source(std::get_if<Map>(&statement.operation))) {
      statement.operation = Reshape{*source};
      return;
    }
    const Tensor updated = find_updated_tensor(statement, module);
    if (updated) {
      auto& scatter = std::get<Scatter>(statement.operation);
      scatter.base.body = statement.results[0][scatter.base.indices];
      Map& updates = scatter.updates;
      if (loads_tensor(collect_nodes({&updates.body, 1}, {}), updated)) {
        updates.body = materialize(updates.body, updates.indices);
        Statement& producer = *updates.body->tensor->statement;
        producer.operation = outliner.outline(producer);
      }
    }
    statement.operation = outliner.outline(statement, updated);
  });
}

}  // namespace lithe::lowering
