#include "vm/operator_call.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "vm/integers.h"
#include "vm/message.h"
#include "vm/type_text.h"

namespace lithe::vm {
namespace {

// At run time a LitheDim handle is the integer itself, or this sentinel.
constexpr std::int64_t kDataDependent = std::numeric_limits<std::int64_t>::min();

}  // namespace

// Evaluates a shape function on concrete integers, and allocates each output as it is declared.
class OperatorCaller::IntegerAlgebra {
 public:
  explicit IntegerAlgebra(OperatorCaller& caller) : caller_(caller) {}

  static LitheDim constant(std::int64_t value) { return {std::max(value, kDataDependent + 1)}; }
  static LitheDim data_dependent() { return {kDataDependent}; }
  static std::optional<std::int64_t> known(LitheDim dim) {
    return dim.handle == kDataDependent ? std::nullopt : std::optional(dim.handle);
  }

  static LitheDim compute(LitheArithmetic op, LitheDim left, LitheDim right) {
    if (!known(left) || !known(right)) return data_dependent();
    switch (op) {
      case LITHE_ADD:
        return constant(add(left.handle, right.handle));
      case LITHE_SUBTRACT:
        return constant(add(left.handle, -right.handle));
      case LITHE_MULTIPLY:
        return constant(multiply(left.handle, right.handle));
      case LITHE_DIVIDE:
        return constant(divide(left.handle, right.handle));
      case LITHE_MIN:
        return constant(std::min(left.handle, right.handle));
      case LITHE_MAX:
        return constant(std::max(left.handle, right.handle));
    }
    fail("the shape function used unknown LitheArithmetic {}", std::to_underlying(op));
  }

  static void require(LitheDim left, LitheRelation relation, LitheDim right, const char* what) {
    const std::int64_t a = left.handle;
    const std::int64_t b = right.handle;
    const bool is_satisfied = relation == LITHE_EQUAL     ? a == b
                              : relation == LITHE_AT_MOST ? a <= b
                                                          : a >= b;
    if (is_satisfied || !known(left) || !known(right)) return;
    throw Error(what + format_message(get_relation_pattern(relation), std::array{a, b}));
  }

  [[nodiscard]] LitheDim element(std::size_t input, std::int64_t index) const {
    return constant(read_integer(*caller_.input_views_[input], index));
  }

  void output(DType dtype, std::span<const LitheDim> dims) {
    const Shape shape(reinterpret_cast<const std::int64_t*>(dims.data()), dims.size());
    Tensor*& tensor = caller_.results_.emplace_back();
    tensor = caller_.objects_.make_placeholder(dtype, shape);
    caller_.result_views_.push_back(&tensor->view);
    if (!std::ranges::contains(shape, kDataDependent)) {
      caller_.objects_.allocate_data(*tensor);
    }
  }

 private:
  OperatorCaller& caller_;
};

OperatorCaller::OperatorCaller(ObjectAllocator& objects, const LitheThreads& threads)
    : LitheCall{.size = sizeof(LitheCall), .threads = &threads}, objects_(objects) {
  allocate_output = [](LitheCall* call, std::uint64_t output, const std::int64_t* shape) {
    auto& self = static_cast<OperatorCaller&>(*call);
    return self.trap_.guard([&] { return self.allocate_dynamic_output(output, shape); });
  };
  scratch = [](LitheCall* call, std::uint64_t size_bytes) {
    auto& self = static_cast<OperatorCaller&>(*call);
    return self.trap_.guard([&]() -> void* {
      std::span<std::byte>& block = self.scratch_blocks_.emplace_back();
      block = {static_cast<std::byte*>(self.objects_.heap().allocate(size_bytes)), size_bytes};
      return block.data();
    });
  };
  make_string = [](LitheCall* call, const char* text, std::size_t length) {
    auto& self = static_cast<OperatorCaller&>(*call);
    return self.trap_.guard([&] { return self.objects_.make_string({text, length}); });
  };
}

std::span<Tensor* const> OperatorCaller::call(const PreparedOperator& op, const OperatorSite& site,
                                              std::span<Object* const> arguments) {
  if (shapes_.size() < arguments.size()) {
    shapes_.resize(arguments.size());
    shape_pointers_.resize(arguments.size());
    input_views_.resize(arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    shape_pointers_[i] = nullptr;
    input_views_[i] = nullptr;
    if (arguments[i] == nullptr) continue;
    const LitheTensor& view = static_cast<Tensor*>(arguments[i])->view;
    shapes_[i] = {sizeof(LitheShape), view.dtype, view.rank,
                  reinterpret_cast<const LitheDim*>(view.shape)};
    shape_pointers_[i] = &shapes_[i];
    input_views_[i] = &view;
  }
  IntegerAlgebra algebra(*this);
  op.infer(algebra, {shape_pointers_.data(), arguments.size()});
  check_output_count(results_.size(), site.outputs.size());

  input_count = arguments.size();
  inputs = input_views_.data();
  output_count = results_.size();
  outputs = result_views_.data();
  trap_.finish(op.run(*this));

  for (std::size_t i = 0; i < site.outputs.size(); ++i) {
    const LitheTensor& result = results_[i]->view;
    if (result.data == nullptr) fail("the operator did not allocate output {}", i);
    if (!matches_type(result, site.outputs[i])) {
      fail("output {} is {}, expected {} as at compile time; recompile the model", i,
           to_text(result), to_text(site.outputs[i], {}));
    }
  }
  return results_;
}

void OperatorCaller::clear() {
  for (Tensor* result : results_) objects_.release(result);
  results_.clear();
  result_views_.clear();
  for (const std::span<std::byte> block : scratch_blocks_) {
    if (block.data() != nullptr) objects_.heap().free(block.data(), block.size());
  }
  scratch_blocks_.clear();
}

void* OperatorCaller::allocate_dynamic_output(std::size_t output, const std::int64_t* shape) {
  if (output >= results_.size() || results_[output]->view.data != nullptr) {
    fail("allocate_output: output {} does not exist or is already allocated", output);
  }
  Tensor& tensor = *results_[output];
  for (std::size_t axis = 0; axis < tensor.view.rank; ++axis) {
    std::int64_t& extent = tensor.own_extents()[axis];
    if (extent != kDataDependent && extent != shape[axis]) {
      fail(
          "allocate_output: output {} has extent {} on axis {}, expected {} from the shape "
          "function",
          output, shape[axis], axis, extent);
    }
    extent = shape[axis];
  }
  objects_.allocate_data(tensor);
  return tensor.view.data;
}

}  // namespace lithe::vm
