// Scalar operations on literals, with the results that a kernel would compute.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/tensor.h"
#include "core/compiler/ir/scalar.h"

namespace lithe::ir {

// An integer or bool literal, wrapped to the type.
Scalar make_literal_from_bits(DType dtype, std::uint64_t bits);
// The value of an elementwise node whose operands are all literals.
Scalar fold(const ScalarNode& node);

// Between literals and the elements of a tensor that contains no strings.
Scalar read_element(const HostTensor& tensor, std::int64_t index);
void write_element(Scalar value, std::span<std::byte> elements, std::int64_t index);

}  // namespace lithe::ir
