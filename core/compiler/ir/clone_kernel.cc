#include "core/compiler/ir/clone_kernel.h"

#include <algorithm>

#include "core/compiler/ir/edit.h"
#include "core/compiler/ir/fingerprint.h"
#include "core/compiler/ir/kernel.h"

namespace lithe::ir {
namespace {

// Calls `visit` with each Sym and each Scalar of the kernel, loop indices first.
void for_each_root(Kernel& kernel, const auto& visit) {
  const auto visit_all = [&](std::vector<Sym>& syms) { std::ranges::for_each(syms, visit); };
  const auto visit_map = [&](Map& map) {
    visit_all(map.indices);
    visit(map.body);
  };
  visit_all(kernel.integers);
  if (auto* prefix = std::get_if<Prefix>(&kernel.body)) visit_map(prefix->terms);
  if (auto* scatter = std::get_if<Scatter>(&kernel.body)) {
    visit_map(scatter->base);
    visit_map(scatter->updates);
    visit_all(scatter->target_indices);
  }
  auto* list = std::get_if<StageList>(&kernel.body);
  if (list == nullptr) return;
  visit_all(list->tile_indices);
  visit_all(list->tile_counts);
  for (Stage& stage : list->stages) {
    visit_all(stage.indices);
    visit(stage.store.value);
    visit(stage.store.address);
    visit(stage.store.condition);
  }
}

class KernelCloner {
 public:
  explicit KernelCloner(Kernel kernel) : kernel_(std::move(kernel)) {
    for (const Tensor buffer : kernel_.buffers) add_ordinal(buffer.node());
    for_each_root(kernel_, [&](auto root) { add_root(root); });
    const ExpressionNodes nodes = collect_nodes(scalars_, syms_);
    for (const Scalar node : nodes.scalars) {
      if (node.is(ScalarOp::kLoad)) add_ordinal(node->tensor);
      if (binds_indices(node->op))
        std::ranges::for_each(node->syms, [&](Sym x) { add_ordinal(x.atom()); });
    }
    atoms_ = nodes.atoms;
  }

  Kernel clone() && {
    Fingerprints fingerprint(
        {.hash_node = [&](ExpressionNode node) { return find_ordinal(get_identity(node)); },
         .hash_value = [&](Value buffer) { return ordinals_.at(buffer.node()); }});
    // Operands come before their consumers, since they have a smaller height.
    std::unordered_map<const Atom*, std::pair<int, std::size_t>> keys;
    for (const Atom* atom : atoms_) {
      int height = 0;
      const auto include = [&](const Atom* operand) {
        height = std::max(height, keys.at(operand).first + 1);
      };
      for_each_operand_atom(*atom, include);
      if (atom->scalar != nullptr) {
        const Scalar scalar = Scalar::of(*atom->scalar);
        std::ranges::for_each(collect_nodes({&scalar, 1}).atoms, include);
      }
      keys[atom] = {height, find_ordinal(atom).value_or(fingerprint(*atom))};
    }
    std::ranges::sort(atoms_, {}, [&](const Atom* atom) { return keys.at(atom); });
    for (const Atom* atom : atoms_) rewrite_.rewrite(*atom);

    for (Tensor& buffer : kernel_.buffers) buffer = clone_buffer(buffer);
    if (auto* list = std::get_if<StageList>(&kernel_.body)) {
      for (Stage& stage : list->stages) stage.store.buffer = clone_buffer(stage.store.buffer);
    }
    for_each_root(kernel_, [&](auto& root) { root = rewrite_(root); });
    return std::move(kernel_);
  }

 private:
  void add_ordinal(const void* leaf) { ordinals_.emplace(leaf, ordinals_.size()); }

  [[nodiscard]] std::optional<std::size_t> find_ordinal(const void* leaf) const {
    const auto found = ordinals_.find(leaf);
    return found == ordinals_.end() ? std::nullopt : std::optional(found->second);
  }

  void add_root(Scalar root) { scalars_.push_back(root); }

  void add_root(Sym root) {
    const Atom* atom = root.atom();
    if (atom != nullptr && (atom->kind == AtomKind::kIndex || atom->kind == AtomKind::kArgument)) {
      add_ordinal(atom);
    }
    syms_.push_back(root);
  }

  Tensor clone_buffer(Tensor buffer) {
    if (!buffers_.contains(buffer)) {
      const Sym element_count = rewrite_(buffer.shape()[0]);
      buffers_[buffer] = make_buffer(buffer.dtype(), element_count);
    }
    return buffers_.at(buffer);
  }

  std::optional<Sym> clone_leaf(const Atom& atom) {
    if (atom.kind == AtomKind::kArgument) return make_argument(atom.ordinal, atom.range);
    if (atom.kind == AtomKind::kIndex) return make_index(rewrite_(atom.operands[0]));
    return std::nullopt;
  }

  Kernel kernel_;
  std::vector<Scalar> scalars_;
  std::vector<Sym> syms_;
  std::vector<const Atom*> atoms_;                         // operands first
  std::unordered_map<const void*, std::size_t> ordinals_;  // of buffers, arguments and loop indices
  ValueMap<Tensor> buffers_;
  Rewriter rewrite_{{.atom = [this](const Atom& atom) { return clone_leaf(atom); },
                     .build =
                         [this](ScalarNode node) {
                           if (node.tensor != nullptr)
                             node.tensor = clone_buffer(Tensor(node.tensor)).node();
                           return make(std::move(node));
                         }}};
};

}  // namespace

Kernel clone_kernel(const Kernel& kernel) { return KernelCloner(kernel).clone(); }

}  // namespace lithe::ir
