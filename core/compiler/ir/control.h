// Builds control flow, and the values that are not tensors. Each appends to the current block.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/compiler/ir/build.h"
#include "core/compiler/ir/types.h"

namespace lithe::ir {

using Values = std::vector<Value>;

// The same tensor, under extents that are known to equal its own when the program runs.
Tensor refine_extents(Tensor x, const Shape& shape);

// The integer in a loop's counter or a kLength's result. Those values have no memory.
Sym get_counter(Value counter);
// Whether the one element of a bool tensor is true.
Sym read_condition(Tensor condition);
// The value of a condition that is constant, or that enclosing branches or checks determine.
std::optional<bool> find_known_condition(Sym condition);

Block make_block(std::span<const Type> parameters,
                 const std::function<Values(const Values&)>& body);
// A block that runs only if the condition is true.
Block make_branch(Sym condition, const std::function<Values()>& body);
// Moves the statements of a block without parameters here, and returns its results.
Values inline_block(const Block& block);

// These fail unless the blocks' results have common types.
Values branch(Sym condition, Block if_true, Block if_false);
Values match(Value subject, std::vector<Block> arms);

// Returns the next state, and then any number of tensors for the loop to collect. It is called
// again, on a fresh block, whenever the state trip_count out to need a wider type.
using LoopBody = std::function<Values(Sym iteration, const Values& state)>;

struct Loop {
  Control::Kind kind = Control::Kind::kFor;  // or kWhile
  Sym trip_count;
  Values state;
  std::vector<Type> state_types;  // the initial types, if not those of `state`
};

// Returns the last state, then the collected tensors, joined along their first axis.
Values loop(const Loop& header, const LoopBody& body);
// The same, with those tensors stacked along a new first axis.
Values make_stacking_loop(const Loop& header, const LoopBody& body);
inline Values make_stacking_loop(Sym trip_count, Values state, const LoopBody& body) {
  return make_stacking_loop({.trip_count = trip_count, .state = std::move(state)}, body);
}
// The rows of `x`, if it has any, and then `rows`. In a loop it takes time in proportion to `rows`.
Tensor append_rows(Tensor x, Tensor rows);

// A tuple or a value of a data type.
Value make_tagged_tuple(const Type& type, Values fields, std::uint32_t tag = 0);
// A sequence or an optional. The dtype matters only to one that is empty.
Value make_container(TypeKind kind, Values elements, DType dtype = DType::kF32);
// The fields of a tuple, a sequence or an optional, if it was made from a list of them.
std::optional<Values> get_known_fields(Value x);
Sym length(Value container);
// The index must be in bounds, and constant for a tuple.
Value field(Value x, Sym index);
// The sequence with `count` elements from `index` replaced. They must be in bounds.
Value splice(Value sequence, Sym index, Sym count, const Values& elements);

Value make_closure(const Type& type, std::uint32_t function, Values captures);
// The caller guarantees the types of the arguments and the results.
Values call(Value closure, const Values& arguments, std::span<const Type> results);

}  // namespace lithe::ir
