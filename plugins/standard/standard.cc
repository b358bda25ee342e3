#include "plugins/standard/standard.h"

#include <vector>

#include "plugins/standard/operators.h"

namespace lithe {
namespace {

std::vector<const LitheOperator*> collect_operators() noexcept {
  using namespace standard;
  std::vector<const LitheOperator*> operators;
  for (const Definitions family :
       {get_determinant_operators(), get_fourier_operators(), get_ngram_operators(),
        get_random_operators(), get_selection_operators(), get_sorting_operators(),
        get_string_cast_operators(), get_string_operators()}) {
    for (const LitheOperator& definition : family) operators.push_back(&definition);
  }
  return operators;
}

// Not function-local statics: a forked child would block on a guard that another thread held.
const std::vector<const LitheOperator*> kOperators = collect_operators();
const LithePlugin kPlugin{.size = sizeof kPlugin,
                          .abi_version = LITHE_PLUGIN_ABI_VERSION,
                          .name = "standard",
                          .operator_count = kOperators.size(),
                          .operators = kOperators.data()};

}  // namespace

const LithePlugin* query_standard_plugin(std::uint64_t /*host_abi_version*/) { return &kPlugin; }

}  // namespace lithe
