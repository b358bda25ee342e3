// Gather and scatter operators, whose indices are tensor elements. Every index is bounds-checked.
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

Tensor get_indices_input(const Node& n, std::size_t input) {
  return require_integer(n.input(input), "the indices");
}

// A negative index counts from the end.
Sym normalize_index(Scalar index, Sym extent) {
  if (const std::optional<Sym> known = index.sym(); known && known->indices().empty()) {
    require(logical_and(less_equal(-extent, *known), less(*known, extent)),
            "index {} is out of range for an axis of size {}", {*known, extent});
    return select(less(*known, 0), *known + extent, *known);
  }
  const Scalar index64 = cast(index, DType::kI64);
  return make_checked_index(select(less(index64, 0), index64 + integer(extent), index64), extent);
}

Tensor lower_gather(const Node& n) {
  const Tensor x = n.input(0);
  const Tensor indices = get_indices_input(n, 1);
  const std::size_t axis = n.get_axis("axis", x.rank(), 0);
  const std::size_t end = axis + indices.rank();
  const Shape shape =
      join({slice(x.shape(), 0, axis), indices.shape(), slice(x.shape(), axis + 1, x.rank())});
  return map(shape, [&](Index i) {
    const Sym index = normalize_index(indices[slice(i, axis, end)], x.shape()[axis]);
    return x[join({slice(i, 0, axis), {index}, slice(i, end, i.size())})];
  });
}

using IndexFunction = std::function<Indices(Index)>;

// Maps an index `i` of `indices` to `i` with its entry on `axis` replaced by indices[i].
IndexFunction make_element_index_function(const Node& n) {
  const Tensor x = n.input(0);
  const Tensor indices = require_integer(n.input(1, x.rank()), "the indices");
  const std::size_t axis = n.get_axis("axis", x.rank(), 0);
  for (std::size_t other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    require(less_equal(indices.shape()[other], x.shape()[other]),
            "on axis {} the indices have size {}, expected at most the data size {}",
            {Sym(other), indices.shape()[other], x.shape()[other]});
  }
  return [=](Index i) { return replace_at(i, axis, normalize_index(indices[i], x.shape()[axis])); };
}

// The slices of the data that the last axis of `indices` addresses, after `batch` shared axes.
struct Slices {
  Shape shape;
  IndexFunction get_data_index;
};

Slices get_addressed_slices(const Node& n, std::int64_t batch) {
  const Tensor x = n.input(0);
  const Tensor indices = require_integer(n.input_of_rank_at_least(1, 1), "the indices");
  const std::size_t outer_rank = indices.rank() - 1;
  const std::optional<std::int64_t> index_length = indices.shape().back().constant();
  if (!index_length)
    fail(
        "the last dimension of the indices is dynamic, but determines the result's rank; set it "
        "with --shape");
  if (batch < 0 || std::cmp_greater(batch, outer_rank) ||
      std::cmp_greater(batch + *index_length, x.rank())) {
    fail("batch_dims {} and indices of shape {} do not match data of rank {}", batch,
         to_string(indices.shape()), x.rank());
  }
  for (std::int64_t axis = 0; axis < batch; ++axis) {
    require_equal(indices.shape()[axis], x.shape()[axis],
                  "the indices have batch size {}, expected {} (that of the data)");
  }
  const auto get_data_index = [=](Index i) {
    Indices data_index = slice(i, 0, batch);
    for (std::int64_t k = 0; k < *index_length; ++k) {
      data_index.push_back(
          normalize_index(indices[join({slice(i, 0, outer_rank), {k}})], x.shape()[batch + k]));
    }
    return join({data_index, slice(i, outer_rank, i.size())});
  };
  return {join({slice(indices.shape(), 0, outer_rank),
                slice(x.shape(), batch + *index_length, x.rank())}),
          get_data_index};
}

Tensor lower_gather_elements(const Node& n) {
  const IndexFunction get_data_index = make_element_index_function(n);
  return map(n.input(1).shape(), [&](Index i) { return n.input(0)[get_data_index(i)]; });
}

Tensor lower_gather_nd(const Node& n) {
  const Slices slices = get_addressed_slices(n, n.get_int("batch_dims", 0));
  return map(slices.shape, [&](Index i) { return n.input(0)[slices.get_data_index(i)]; });
}

Tensor scatter_updates(const Node& n, Tensor updates, const Shape& shape,
                       const IndexFunction& get_data_index) {
  const Tensor x = n.input(0);
  require_same_dtype(x, updates);
  require_shape(updates, shape, "the updates");
  const std::string_view reduction =
      n.get_choice("reduction", {"none", "add", "mul", "min", "max"});
  if (reduction == "none") return scatter(x, updates, get_data_index, std::nullopt);
  const bool is_bool = x.dtype() == DType::kBool;
  if (!is_bool) require_number(x);
  const ScalarOp combiner = reduction == "add" && !is_bool             ? ScalarOp::kAdd
                            : reduction == "mul" && !is_bool           ? ScalarOp::kMul
                            : reduction == "min" || reduction == "mul" ? ScalarOp::kMin
                                                                       : ScalarOp::kMax;
  return scatter(x, updates, get_data_index, combiner);
}

Tensor lower_scatter_elements(const Node& n) {
  Tensor updates = n.input(2);
  // ONNX's reference uses a comparison, and so skips an update that is NaN.
  const auto reduction = n.get<std::string>("reduction", "");
  if (is_float(updates.dtype()) && (reduction == "min" || reduction == "max")) {
    const Scalar neutral =
        identity(reduction == "min" ? ScalarOp::kMin : ScalarOp::kMax, updates.dtype());
    updates = elementwise(updates, [&](Scalar x) { return select(equal(x, x), x, neutral); });
  }
  return scatter_updates(n, updates, n.input(1).shape(), make_element_index_function(n));
}

Tensor lower_scatter_nd(const Node& n) {
  const Slices slices = get_addressed_slices(n, 0);
  return scatter_updates(n, n.input(2), slices.shape, slices.get_data_index);
}

Tensor lower_tensor_scatter(const Node& n) {
  const Tensor cache = n.input(0);
  const Tensor update = n.input(1, cache.rank());
  const std::size_t axis = n.get_axis("axis", cache.rank(), -2);
  const Sym capacity = cache.shape()[axis];
  require_same_dtype(cache, update);
  require_shape(update, replace_at(cache.shape(), axis, update.shape()[axis]), "the update");
  const Tensor starts = n.has_input(2) ? cast(get_indices_input(n, 2), DType::kI64)
                                       : full({cache.shape()[0]}, integer(0));
  require_shape(starts, {cache.shape()[0]}, "the write indices");
  const bool is_circular = n.get_choice("mode", {"linear", "circular"}) == "circular";
  const auto get_data_index = [&](Index i) {
    const Scalar index = starts[{i[0]}] + integer(i[axis]);
    const Scalar size = integer(capacity);
    return replace_at(i, axis,
                      normalize_index(is_circular ? index - index / size * size : index, capacity));
  };
  return scatter(cache, update, get_data_index, std::nullopt);
}

Tensor lower_reverse_sequence(const Node& n) {
  const Tensor x = n.input_of_rank_at_least(0, 2);
  const std::size_t batch = n.get_axis("batch_axis", x.rank(), 1);
  const std::size_t time = n.get_axis("time_axis", x.rank(), 0);
  const Tensor lengths = require_integer(n.input(1), "the lengths");
  require_shape(lengths, {x.shape()[batch]}, "the lengths");
  return map(x.shape(), [&](Index i) {
    const Scalar step = integer(i[time]);
    const Scalar length = cast(lengths[{i[batch]}], DType::kI64);
    const Scalar source = select(less(step, length), length - 1 - step, step);
    return x[replace_at(i, time, make_checked_index(source, x.shape()[time]))];
  });
}

}  // namespace

OperatorList get_indexing_operators() {
  return {
      {"Gather", 1, lower_gather},
      {"GatherElements", 11, lower_gather_elements},
      {"GatherND", 11, lower_gather_nd},
      {"ReverseSequence", 10, lower_reverse_sequence},
      {"Scatter", 9, lower_scatter_elements},
      {"ScatterElements", 11, lower_scatter_elements},
      {"ScatterND", 11, lower_scatter_nd},
      {"TensorScatter", 24, lower_tensor_scatter},
  };
}

}  // namespace lithe::ops
