// Raises the package's Python exceptions, and converts C++ strings to Python strings.
#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "core/base/error.h"

namespace lithe::python {

namespace nb = nanobind;

// Takes ownership of a new reference from the Python C API. Throws the pending error if it is null.
inline nb::object steal_or_throw(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Bytes that aren't UTF-8 become lone surrogates, as in file names, so nothing is lost.
inline nb::object to_python_text(std::string_view text) {
  return steal_or_throw(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape"));
}

inline void set_error(std::string_view message, const char* type = "Error") {
  const std::string text = redact_private_keys(std::string(message));
  PyErr_SetObject(
      nb::module_::import_("lithe.errors").attr(type).ptr(),
      steal_or_throw(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace")).ptr());
}

// Translates C++ exceptions of type `Exception` to lithe.Error.
template <class Exception>
void translate_exception() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Exception& error) {
      set_error(error.what());
    }
  });
}

inline void translate_common_exceptions() {
  translate_exception<Error>();
  translate_exception<InternalError>();
  translate_exception<std::filesystem::filesystem_error>();
}

}  // namespace lithe::python
