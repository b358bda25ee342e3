// Part of <lithe/plugin.hpp>: the types of shape functions.
#pragma once

#include <lithe/plugin.h>

#include <initializer_list>
#include <lithe/plugin/tensor.hpp>
#include <optional>

namespace lithe::plugin {

// A possibly symbolic integer. Plain integers convert to it implicitly.
class Dim {
 public:
  Dim(std::int64_t value) : dim_{value} {}
  Dim(LitheShapes& host, LitheDim dim) : host_(&host), dim_(dim) {}

  [[nodiscard]] LitheDim in(LitheShapes& host) const {
    return host_ != nullptr ? dim_ : host.constant(&host, dim_.handle);
  }
  [[nodiscard]] std::optional<std::int64_t> known() const {
    std::int64_t value = dim_.handle;
    const bool is_known = host_ == nullptr || host_->known(host_, dim_, &value) != 0;
    return is_known ? std::optional(value) : std::nullopt;
  }

  friend Dim operator+(Dim a, Dim b) { return compute(LITHE_ADD, a, b); }
  friend Dim operator-(Dim a, Dim b) { return compute(LITHE_SUBTRACT, a, b); }
  friend Dim operator*(Dim a, Dim b) { return compute(LITHE_MULTIPLY, a, b); }
  friend Dim operator/(Dim a, Dim b) { return compute(LITHE_DIVIDE, a, b); }
  friend Dim min(Dim a, Dim b) { return compute(LITHE_MIN, a, b); }
  friend Dim max(Dim a, Dim b) { return compute(LITHE_MAX, a, b); }

 private:
  static Dim compute(LitheArithmetic op, Dim a, Dim b) {
    LitheShapes* host = a.host_ != nullptr ? a.host_ : b.host_;
    if (host == nullptr)
      detail::fail("Dim arithmetic requires an operand from Shapes, such as constant()");
    return {*host, host->compute(host, op, a.in(*host), b.in(*host))};
  }

  LitheShapes* host_ = nullptr;  // null for a plain integer
  LitheDim dim_;
};

// The element type and dimensions of an input. It is a copy, which can be edited into an output's.
class Shape {
 public:
  static constexpr std::size_t kMaxRank = 32;

  Shape(LitheShapes& host, std::int32_t dtype, std::span<const LitheDim> dims)
      : host_(&host), dtype_(dtype) {
    for (const LitheDim dim : dims) push_back({host, dim});
  }

  [[nodiscard]] std::int32_t dtype() const { return dtype_; }
  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] const LitheDim* data() const { return dims_.data(); }

  // Normalizes an axis in [-rank, rank) to [0, rank).
  [[nodiscard]] std::size_t axis(std::int64_t axis) const {
    const auto rank = static_cast<std::int64_t>(rank_);
    if (axis < -rank || axis >= rank) {
      detail::fail("axis " + std::to_string(axis) + " is out of range for rank " +
                   std::to_string(rank));
    }
    return axis < 0 ? axis + rank : axis;
  }
  Dim operator[](std::int64_t index) const { return {*host_, dims_[axis(index)]}; }
  // The number of elements.
  [[nodiscard]] Dim count() const {
    Dim product(*host_, host_->constant(host_, 1));
    for (std::size_t i = 0; i < rank_; ++i) product = product * Dim(*host_, dims_[i]);
    return product;
  }

  Shape& set(std::int64_t index, Dim dim) {
    dims_[axis(index)] = dim.in(*host_);
    return *this;
  }
  Shape& push_back(Dim dim) {
    if (rank_ == kMaxRank) detail::fail("shape rank exceeds the limit of 32");
    dims_[rank_++] = dim.in(*host_);
    return *this;
  }
  Shape& pop_back() {
    rank_ = axis(-1);
    return *this;
  }

 private:
  LitheShapes* host_;
  std::int32_t dtype_;
  std::size_t rank_ = 0;
  std::array<LitheDim, kMaxRank> dims_;
};

class Shapes {
 public:
  explicit Shapes(LitheShapes& host) : host_(host) {}

  [[nodiscard]] std::size_t input_count() const { return host_.input_count; }
  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < input_count() && host_.inputs[index] != nullptr;
  }
  [[nodiscard]] const LitheShape& raw_input(std::size_t index) const {
    if (!has_input(index)) detail::fail("input " + std::to_string(index) + " is missing");
    return *host_.inputs[index];
  }
  [[nodiscard]] Shape input(std::size_t index) const {
    const LitheShape& shape = raw_input(index);
    return {host_, shape.dtype, {shape.dims, shape.rank}};
  }
  // Throws unless the input has rank `rank`.
  [[nodiscard]] Shape input(std::size_t index, std::size_t rank) const {
    if (raw_input(index).rank != rank) {
      detail::fail("input " + std::to_string(index) + " has rank " +
                   std::to_string(raw_input(index).rank) + ", expected " + std::to_string(rank));
    }
    return input(index);
  }

  [[nodiscard]] Dim constant(std::int64_t value) const { return {host_, Dim(value).in(host_)}; }
  // Returns the element at a flat index of an integer input.
  [[nodiscard]] Dim element(std::size_t input, std::int64_t index = 0) const {
    return {host_, host_.element(&host_, input, index)};
  }
  [[nodiscard]] Dim data_dependent() const { return {host_, host_.data_dependent(&host_)}; }

  // `what` names `left` in the error message.
  void require(Dim left, LitheRelation relation, Dim right, const char* what) const {
    host_.require(&host_, left.in(host_), relation, right.in(host_), what);
  }

  // These declare the next output.
  void output(std::int32_t dtype, const Shape& shape) const {
    host_.output(&host_, dtype, shape.rank(), shape.data());
  }
  void output(std::int32_t dtype, std::initializer_list<Dim> dims) const {
    Shape shape(host_, dtype, {});
    for (const Dim dim : dims) shape.push_back(dim);
    output(dtype, shape);
  }

 private:
  LitheShapes& host_;
};

}  // namespace lithe::plugin
