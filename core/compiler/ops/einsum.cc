// Einsum, as a left-to-right sequence of contractions.
#include <algorithm>
#include <cctype>
#include <map>

#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// A label is a character code, or a negative index into the axes of the ellipsis.
using Labels = std::vector<int>;
using SymByLabel = std::map<int, Sym>;

constexpr std::string_view kEllipsis = "...";

struct Operand {
  Tensor tensor;
  Labels labels;
};

Labels parse_labels(std::string_view text, std::int64_t ellipsis_rank) {
  Labels labels;
  const std::size_t ellipsis = text.find(kEllipsis);
  for (std::size_t k = 0; k < text.size(); ++k) {
    if (k == ellipsis) {
      for (std::int64_t axis = -ellipsis_rank; axis < 0; ++axis) labels.push_back(axis);
      k += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(text[k])) != 0) {
      labels.push_back(text[k]);
    } else {
      fail("the equation contains '{}', expected a letter", text[k]);
    }
  }
  return labels;
}

std::vector<Operand> parse_operands(const Node& n, std::string_view text) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(n.inputs)) {
    fail("the equation's input terms are '{}', expected {} terms (one for each input)", text,
         n.inputs.size());
  }
  std::vector<Operand> operands;
  for (const Tensor x : get_tensor_inputs(n)) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const std::int64_t ellipsis_rank = std::ssize(x.shape()) - std::ssize(parse_labels(term, 0));
    operands.push_back({require_number(x), parse_labels(term, ellipsis_rank)});
    require_same_dtype(n.input(0), x);
    if (operands.back().labels.size() != x.rank()) {
      fail("the term '{}' does not match the rank {} of its input", term, x.rank());
    }
  }
  return operands;
}

std::vector<Sym> look_up_labels(const SymByLabel& values, const Labels& labels) {
  std::vector<Sym> found;
  for (const int label : labels) found.push_back(values.at(label));
  return found;
}

// Multiplies one or two `factors` and sums over the labels that are not in `kept`.
Operand contract_operands(const std::vector<Operand>& factors, const Labels& kept,
                          const SymByLabel& extents) {
  Labels summed;
  for (const Operand& factor : factors) {
    for (const int label : factor.labels) {
      if (!std::ranges::contains(kept, label) && !std::ranges::contains(summed, label)) {
        summed.push_back(label);
      }
    }
  }
  const Tensor result = map(look_up_labels(extents, kept), [&](Index i) {
    const auto get_element = [&](const Operand& x) {
      return [&](Index k) {
        SymByLabel index_by_label;
        for (std::size_t a = 0; a < kept.size(); ++a) index_by_label[kept[a]] = i[a];
        for (std::size_t a = 0; a < summed.size(); ++a) index_by_label[summed[a]] = k[a];
        return x.tensor[broadcast_index(look_up_labels(index_by_label, x.labels),
                                        look_up_labels(extents, x.labels), x.tensor.shape())];
      };
    };
    const Shape reduced_extents = look_up_labels(extents, summed);
    return factors.size() == 1
               ? reduce(ScalarOp::kAdd, reduced_extents, get_element(factors[0]))
               : contract(reduced_extents, get_element(factors[0]), get_element(factors[1]));
  });
  return {result, kept};
}

// First sums each operand over the labels that only it has. In the contraction they would multiply
// the cost by the other operand's size.
Operand contract_pair(const Operand& lhs, const Operand& rhs, const Labels& kept,
                      const SymByLabel& extents) {
  const auto sum_private_labels = [&](const Operand& x, const Operand& other) {
    const auto is_private = [&](int label) {
      return !std::ranges::contains(kept, label) && !std::ranges::contains(other.labels, label);
    };
    if (std::ranges::none_of(x.labels, is_private)) return x;
    Labels shared;
    for (const int label : x.labels) {
      if (!is_private(label) && !std::ranges::contains(shared, label)) shared.push_back(label);
    }
    return contract_operands({x}, shared, extents);
  };
  return contract_operands({sum_private_labels(lhs, rhs), sum_private_labels(rhs, lhs)}, kept,
                           extents);
}

// Without "->", the result has the ellipsis and then the labels that occur once, sorted.
Labels get_result_labels(std::string_view equation, const std::map<int, int>& use_counts) {
  Labels labels;
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) {
    for (const auto& [label, count] : use_counts) {
      if (label < 0 || count == 1) labels.push_back(label);
    }
    return labels;
  }
  labels =
      parse_labels(equation.substr(arrow + 2), use_counts.empty() ? 0 : -use_counts.begin()->first);
  for (const int label : labels) {
    if (!use_counts.contains(label) || std::ranges::count(labels, label) > 1) {
      fail("the result label '{:c}' must occur once in the result and also in an input", label);
    }
  }
  return labels;
}

Tensor lower_einsum(const Node& n) {
  auto equation = n.get<std::string>("equation");
  std::erase(equation, ' ');
  const std::vector<Operand> operands = parse_operands(n, equation.substr(0, equation.find("->")));
  SymByLabel extents;
  std::map<int, int> use_counts;
  for (const auto& [x, labels] : operands) {
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      Sym& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = broadcast_shapes({extent}, {x.shape()[axis]})[0];
      ++use_counts[labels[axis]];
    }
  }
  const Labels result = get_result_labels(equation, use_counts);
  if (operands.size() == 1) return contract_operands(operands, result, extents).tensor;

  Operand accumulated = operands[0];
  for (const int label : accumulated.labels) --use_counts[label];
  for (std::size_t k = 1; k + 1 < operands.size(); ++k) {
    for (const int label : operands[k].labels) --use_counts[label];
    Labels live_labels;
    for (const Labels& labels : {accumulated.labels, operands[k].labels}) {
      for (const int label : labels) {
        const bool is_used_later = use_counts[label] + std::ranges::count(result, label) > 0;
        if (is_used_later && !std::ranges::contains(live_labels, label))
          live_labels.push_back(label);
      }
    }
    accumulated = contract_pair(accumulated, operands[k], live_labels, extents);
  }
  return contract_pair(accumulated, operands.back(), result, extents).tensor;
}

}  // namespace

OperatorList get_einsum_operators() { return {{"Einsum", 12, lower_einsum}}; }

}  // namespace lithe::ops
