// A plugin operator bound to one node, and the host's side of its shape function.
#pragma once

#include <lithe/plugin.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/base/error.h"
#include "core/base/executable.h"
#include "core/plugin_host/discovery.h"

namespace lithe {

// Stores an exception from a host callback, since it must not unwind through a plugin's frames.
class ExceptionTrap {
 public:
  // Returns a value-initialized result if `body` throws.
  template <class Body>
  std::invoke_result_t<Body> guard(Body body) noexcept {
    try {
      return body();
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
      return std::invoke_result_t<Body>();
    }
  }

  // Rethrows the stored exception, if any. Otherwise throws the plugin's `message`, if it is not
  // null.
  void finish(const char* message) {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (message != nullptr) throw Error(message);
  }

 private:
  std::exception_ptr failure_;
};

// Its errors do not name the node: the caller adds that.
class PreparedOperator {
 public:
  // Copies the node name, version and attributes from `site`.
  PreparedOperator(FoundOperator found, const OperatorSite& site, std::size_t output_count);

  // Runs the shape function over symbolic or concrete integers. `Algebra` implements the functions
  // of LitheShapes, and may throw:
  //
  //   LitheDim constant(int64_t);                 LitheDim data_dependent();
  //   LitheDim compute(LitheArithmetic, LitheDim, LitheDim);
  //   LitheDim element(size_t input, int64_t index);   // the input exists, with an integer dtype
  //   optional<int64_t> known(LitheDim);
  //   void require(LitheDim, LitheRelation, LitheDim, const char* what);
  //   void output(DType, span<const LitheDim>);
  template <class Algebra>
  void infer(Algebra& algebra, std::span<const LitheShape* const> inputs) const;

  [[nodiscard]] const char* run(LitheCall& call) const {
    return found_.definition->run(state_.get(), &call);
  }

 private:
  struct Node;

  // Declaration order ensures that the state is released before its node and its library.
  FoundOperator found_;
  std::shared_ptr<Node> node_;
  std::shared_ptr<void> state_;
};

// Throws unless `dtype` and `rank` are valid for an output.
DType check_output_type(std::int32_t dtype, std::uint32_t rank);
// Throws if the node uses more outputs than the shape function declared.
inline void check_output_count(std::size_t declared, std::size_t used) {
  if (declared < used) fail("output count is {}, expected at most {}", used, declared);
}
// Throws unless `input` exists and has an integer dtype.
void check_integer_input(std::span<const LitheShape* const> inputs, std::uint64_t input);
// Returns the message text that follows `what` for a failed `require`, with a `{}` for each
// operand.
std::string_view get_relation_pattern(LitheRelation relation);

template <class Algebra>
void PreparedOperator::infer(Algebra& algebra, std::span<const LitheShape* const> inputs) const {
  struct Table : LitheShapes {
    Algebra& algebra;
    ExceptionTrap trap;
  };
  static constexpr auto kCallAlgebra = [](LitheShapes* shapes, auto body) {
    auto& table = static_cast<Table&>(*shapes);
    return table.trap.guard([&] { return body(table.algebra); });
  };
  Table table{
      {.size = sizeof(LitheShapes),
       .input_count = inputs.size(),
       .inputs = inputs.data(),
       .constant =
           [](LitheShapes* self, std::int64_t value) {
             return kCallAlgebra(self, [&](Algebra& host) { return host.constant(value); });
           },
       .compute =
           [](LitheShapes* self, LitheArithmetic op, LitheDim left, LitheDim right) {
             return kCallAlgebra(self,
                                 [&](Algebra& host) { return host.compute(op, left, right); });
           },
       .element =
           [](LitheShapes* self, std::uint64_t input, std::int64_t index) {
             return kCallAlgebra(self, [&](Algebra& host) {
               check_integer_input({self->inputs, self->input_count}, input);
               return host.element(input, index);
             });
           },
       .data_dependent =
           [](LitheShapes* self) {
             return kCallAlgebra(self, [&](Algebra& host) { return host.data_dependent(); });
           },
       .known =
           [](LitheShapes* self, LitheDim dim, std::int64_t* value) {
             const auto known = kCallAlgebra(self, [&](Algebra& host) { return host.known(dim); });
             if (known) *value = *known;
             return std::int32_t{known.has_value()};
           },
       .require =
           [](LitheShapes* self, LitheDim left, LitheRelation relation, LitheDim right,
              const char* what) {
             kCallAlgebra(self, [&](Algebra& host) { host.require(left, relation, right, what); });
           },
       .output =
           [](LitheShapes* self, std::int32_t dtype, std::uint32_t rank, const LitheDim* dims) {
             kCallAlgebra(self, [&](Algebra& host) {
               host.output(check_output_type(dtype, rank), {dims, rank});
             });
           }},
      algebra};
  table.trap.finish(found_.definition->shape(state_.get(), &table));
}

}  // namespace lithe
