// The argument of an operator's lowering function: one node of an ONNX graph or a text program.
//
// The accessors throw Error if the node is malformed. `apply` prefixes the message with the node's
// label, so a message contains only the parameter, its actual value and the expected value.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/compiler/ir/build.h"
#include "core/compiler/options.h"

namespace lithe::ops {

// Operators are written in terms of the IR's primitives.
using namespace ir;

using Values = std::vector<Value>;
using Ints = std::vector<std::int64_t>;

// Maps an axis in [-rank, rank) to [0, rank).
std::size_t normalize_axis(std::int64_t axis, std::size_t rank);

// Axis `i` of the result is axis `order[i]` of the source.
struct Permutation {
  std::vector<std::size_t> order;

  [[nodiscard]] std::vector<Sym> apply(const std::vector<Sym>& source) const;
  [[nodiscard]] std::vector<Sym> apply_inverse(const std::vector<Sym>& result) const;
};

// A graph attribute.
struct Graph {
  // The declared types, which are only hints. An entry is absent if it has no declared rank.
  std::vector<std::optional<Type>> parameters;
  std::vector<std::optional<Type>> results;
  // Appends the graph to the current block. It may be called any number of times.
  std::function<Values(const Values& arguments)> import;
};

// Pads have two entries for each axis.
inline constexpr std::int64_t kMaxListLength = 2 * kMaxRank;

// The attributes and inputs that a node's accessors have returned. `apply` rejects a node that has
// any others, because ignoring them could change the result. `has` and `has_input` do not count.
struct ReadSet {
  std::set<std::string, std::less<>> attributes;
  std::set<std::size_t> inputs;
};

struct Node {
  std::string domain;  // empty for ONNX's default one
  std::string op;
  std::string name;
  std::int64_t version = 1;  // of the domain
  Values inputs;             // an omitted input is null
  // One entry for each output, false if it is omitted. An operator may return more outputs.
  std::vector<bool> outputs;
  Attributes attributes;
  std::map<std::string, Graph, std::less<>> graphs;
  std::map<std::string, Type, std::less<>> types;
  const CompileOptions* options = nullptr;
  // Binds this node's `outputs`, appends the remaining nodes of its graph to the current block, and
  // returns the graph's results. An operator that calls this, once in each of its branches, returns
  // those results in place of its own outputs. Empty outside ONNX graphs.
  std::function<Values(const Values& outputs)> import_remaining_nodes;
  // Shared with copies, so that an operator can delegate to another through a modified copy.
  std::shared_ptr<ReadSet> read_set = std::make_shared<ReadSet>();

  // The node's name in messages, such as "Conv 'stem'".
  [[nodiscard]] std::string get_label() const;

  [[nodiscard]] bool has_input(std::size_t index) const;
  [[nodiscard]] bool has_output(std::size_t index) const;
  // An input of any kind.
  [[nodiscard]] Value value(std::size_t index) const;
  [[nodiscard]] Tensor input(std::size_t index) const;
  // A tensor of exactly, or at least, this rank.
  [[nodiscard]] Tensor input(std::size_t index, std::size_t rank) const;
  [[nodiscard]] Tensor input_of_rank_at_least(std::size_t index, std::size_t rank) const;
  // Null if the input is omitted.
  [[nodiscard]] Tensor optional_input(std::size_t index) const;
  // The only element of a tensor of any rank.
  [[nodiscard]] Scalar scalar_input(std::size_t index) const;
  // The elements of a short integer tensor. Those unknown at compile time are read at run time.
  [[nodiscard]] std::vector<Sym> integers_input(std::size_t index,
                                                std::int64_t max_length = kMaxListLength) const;
  [[nodiscard]] Sym integer_input(std::size_t index) const;
  // The same, checked to be valid extents.
  [[nodiscard]] Shape shape_input(std::size_t index) const;
  // A list that is an attribute in older opsets and an input in newer ones.
  [[nodiscard]] std::optional<std::vector<Sym>> get_list(
      std::string_view attribute, std::size_t index,
      std::int64_t max_length = kMaxListLength) const;

  [[nodiscard]] bool has(std::string_view attribute) const;
  // `T` is one of Attribute's alternatives. Without a fallback, the attribute is required.
  template <class T>
  [[nodiscard]] T get(std::string_view attribute) const;
  template <class T>
  [[nodiscard]] T get(std::string_view attribute, T fallback) const {
    return has(attribute) ? get<T>(attribute) : std::move(fallback);
  }
  [[nodiscard]] std::int64_t get_int(std::string_view attribute, std::int64_t fallback) const;
  // Requires a value from 1 to kMaxExtent.
  [[nodiscard]] std::int64_t get_positive(std::string_view attribute,
                                          std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] double get_float(std::string_view attribute, float fallback) const;
  [[nodiscard]] bool get_flag(std::string_view attribute, bool fallback = false) const;
  // One of `choices`. The first is the default.
  [[nodiscard]] std::string_view get_choice(std::string_view attribute,
                                            std::initializer_list<std::string_view> choices) const;
  // Accepts an ONNX type code, where 0 selects `fallback`, or a name such as "float32".
  [[nodiscard]] DType get_dtype(std::string_view attribute,
                                std::optional<DType> fallback = {}) const;
  [[nodiscard]] std::size_t get_axis(std::string_view attribute, std::size_t rank,
                                     std::optional<std::int64_t> fallback = {}) const;
  // Reverses the axes by default.
  [[nodiscard]] Permutation get_permutation(std::string_view attribute, std::size_t rank) const;
  [[nodiscard]] const Graph& get_graph(std::string_view attribute) const;

  // For passing parameters on: at most the first `count` inputs, which may be null, and those of
  // the `names` attributes that the node has.
  [[nodiscard]] Values get_inputs(std::size_t count) const;
  [[nodiscard]] Attributes get_attributes(std::initializer_list<std::string_view> names) const;

  // These accept parameters that the operator defines, but that have no effect in the node's mode.
  void ignore_input(std::size_t index) const;
  void ignore_attributes(std::initializer_list<std::string_view> names) const;
};

}  // namespace lithe::ops
