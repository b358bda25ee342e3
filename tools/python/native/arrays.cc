#include "tools/python/native/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

namespace lithe::python {
namespace {

// Looked up on first use, so that ml_dtypes is imported only for a model that needs it.
PyArray_Descr* get_descriptor(std::int32_t dtype) {
  static std::array<PyObject*, 256> descriptors{};
  PyObject*& descriptor = descriptors.at(dtype);
  if (descriptor == nullptr) {
    const nb::object find = nb::module_::import_("lithe.arrays").attr("get_numpy_dtype");
    descriptor = find(lithe_dtype_name(dtype)).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(descriptor);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

bool is_zero_copy_compatible(nb::handle value, PyArray_Descr* descriptor) {
  if (!PyArray_Check(value.ptr())) return false;
  PyArray_Descr* actual = PyArray_DESCR(as_array(value));
  return PyArray_ISCARRAY_RO(as_array(value)) &&
         (actual == descriptor || PyArray_EquivTypes(actual, descriptor));
}

// `array` is private to this run, and contains `bytes` objects.
const void* borrow_strings(PyArrayObject* array, BorrowedInputs& borrowed) {
  const std::span objects(static_cast<PyObject**>(PyArray_DATA(array)), PyArray_SIZE(array));
  auto& [texts, elements] = borrowed.strings.emplace_front();
  texts.reserve(objects.size());
  for (PyObject* object : objects) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    elements.push_back(&texts.emplace_back(LitheString{bytes.size(), bytes.c_str()}));
  }
  return static_cast<const void*>(elements.data());
}

nb::object make_array(const LitheTensor& tensor, void* data) {
  PyArray_Descr* descriptor = get_descriptor(tensor.dtype);
  Py_INCREF(descriptor);
  return steal_or_throw(PyArray_NewFromDescr(&PyArray_Type, descriptor,
                                             static_cast<int>(tensor.rank), tensor.shape, nullptr,
                                             data, data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object to_string_array(const LitheTensor& tensor) {
  nb::object array = make_array(tensor, nullptr);
  auto* slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const LitheString* text :
       std::span(static_cast<const LitheString* const*>(tensor.data), tensor.count)) {
    Py_XSETREF(*slot, to_python_text(text ? view_of(*text) : "").release().ptr());
    ++slot;
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Handle to_tensor(nb::handle value, std::int32_t dtype, nb::handle input, BorrowedInputs& borrowed) {
  if (dtype != LITHE_STRING && is_zero_copy_compatible(value, get_descriptor(dtype))) {
    borrowed.objects.push_back(nb::borrow(value));
  } else {
    const nb::object convert = nb::module_::import_("lithe.arrays").attr("as_input");
    borrowed.objects.push_back(convert(value, lithe_dtype_name(dtype), input));
  }
  PyArrayObject* array = as_array(borrowed.objects.back());
  const void* data = dtype == LITHE_STRING ? borrow_strings(array, borrowed) : PyArray_DATA(array);
  return Handle::wrap(dtype, std::span(PyArray_DIMS(array), PyArray_NDIM(array)), data);
}

nb::object to_array(const LitheValue* tensor) {
  const LitheTensor& view = *lithe_value_tensor(tensor);
  if (view.dtype == LITHE_STRING) return to_string_array(view);
  if (view.count == 0) return make_array(view, nullptr);
  nb::object array = make_array(view, view.data);
  nb::object owner =
      steal_or_throw(PyCapsule_New(lithe_value_retain(tensor), nullptr, [](PyObject* self) {
        lithe_value_release(static_cast<LitheValue*>(PyCapsule_GetPointer(self, nullptr)));
      }));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace lithe::python
