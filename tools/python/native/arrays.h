// Converts between NumPy arrays and the runtime's tensors, without copying where the layout allows.
#pragma once

#include <lithe/lithe.hpp>

#include <forward_list>
#include <vector>

#include "tools/python/native/errors.h"

namespace lithe::python {

// Owns the buffers that input tensors reference.
struct BorrowedInputs {
  struct Strings {
    std::vector<LitheString> texts;
    std::vector<const LitheString*> elements;
  };

  std::vector<nb::object> objects;
  std::forward_list<Strings> strings;
};

void import_numpy();

// `input` is the name of the input that the value is, or is part of.
Handle to_tensor(nb::handle value, std::int32_t dtype, nb::handle input, BorrowedInputs& borrowed);
// The array shares the tensor's memory, and keeps it alive.
nb::object to_array(const LitheValue* tensor);

}  // namespace lithe::python
