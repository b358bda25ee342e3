// Converts compound values, directed by type. A tuple is a tuple, a sequence a list, an optional
// None or its value, and a data type's value a tuple that starts with its constructor's name.
// Neither direction recurses, so a linked list may be as long as memory allows.
#pragma once

#include "tools/python/native/arrays.h"

namespace lithe::python {

Handle to_value(nb::handle object, const LitheType& type, nb::handle input,
                BorrowedInputs& borrowed);
nb::object to_object(const LitheValue* value, const LitheType& type);

}  // namespace lithe::python
