// lithe.lib._runtime: loads and runs models through the C API. lithe.Model extends its class.
#include <fmt/format.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "tools/python/native/retained_file.h"
#include "tools/python/native/values.h"

namespace lithe::python {
namespace {

using namespace nb::literals;
using Ports = std::span<const LithePort* const>;

// Each poll acquires the GIL, for which a run may have to wait Python's switch interval of 5 ms.
constexpr std::int64_t kPollIntervalNs = 20'000'000;

Ports get_inputs(const LitheEntry& entry) { return {entry.inputs, entry.input_count}; }
Ports get_outputs(const LitheEntry& entry) { return {entry.outputs, entry.output_count}; }

nb::object get_name(const LithePort& port) {
  PyObject* name = to_python_text(view_of(port.name)).release().ptr();
  PyUnicode_InternInPlace(&name);
  return nb::steal(name);
}

nb::tuple describe(const LitheType& type) {
  nb::list shape;
  nb::list children;
  for (std::int32_t axis = 0; axis < type.rank; ++axis) {
    shape.append(type.extents[axis] >= 0 ? nb::int_(type.extents[axis])
                                         : to_python_text(view_of(type.dimension_names[axis])));
  }
  for (const LitheType* child : std::span(type.children, type.child_count)) {
    children.append(describe(*child));
  }
  const char* dtype = type.kind == LITHE_TENSOR ? lithe_dtype_name(type.dtype) : "";
  return nb::make_tuple(static_cast<int>(type.kind), to_python_text(view_of(type.text)), dtype,
                        shape, children);
}

nb::list describe(Ports ports) {
  nb::list result;
  for (const LithePort* port : ports) {
    result.append(nb::make_tuple(get_name(*port), describe(*port->type)));
  }
  return result;
}

// Stops a run on Ctrl-C, or when `cancelled` returns true.
struct Interruption {
  nb::handle cancelled;
  std::optional<nb::python_error> raised;

  static std::int32_t poll(void* context) noexcept {
    auto& self = *static_cast<Interruption*>(context);
    // Python handles signals on the main thread only.
    if (self.cancelled.is_none() && gettid() != getpid()) return 0;
    const nb::gil_scoped_acquire gil;
    try {
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
      return !self.cancelled.is_none() && nb::bool_(self.cancelled());
    } catch (nb::python_error& error) {
      self.raised.emplace(std::move(error));
      return 1;
    }
  }
};

[[noreturn]] void raise_status(LitheStatus status) {
  const bool stopped = status == LITHE_CANCELLED || status == LITHE_TIMED_OUT;
  set_error(lithe_last_error(), stopped                         ? "CancelledError"
                                : status == LITHE_OUT_OF_MEMORY ? "OutOfMemoryError"
                                                                : "Error");
  throw nb::python_error();
}

std::int64_t to_nanoseconds(double timeout_seconds) {
  if (std::isnan(timeout_seconds)) fail("timeout is NaN, expected a number of seconds");
  // timeout_ns = 0 disables the timeout, so a non-positive value is clamped to 1 ns.
  return std::llround(std::clamp(timeout_seconds * 1e9, 1.0, 1e18));
}

class LoadedModel {
 public:
  explicit LoadedModel(Model model) : model_(std::move(model)) {
    for (const LitheEntry* entry : model_.entries()) {
      Names& names = names_.emplace_back();
      for (const LithePort* port : get_inputs(*entry)) names.inputs.push_back(get_name(*port));
      for (const LithePort* port : get_outputs(*entry)) names.outputs.push_back(get_name(*port));
    }
  }

  [[nodiscard]] const LitheModelInfo& info() const { return model_.info(); }

  [[nodiscard]] nb::list describe_entries() const {
    nb::list result;
    for (const LitheEntry* entry : model_.entries()) {
      result.append(nb::make_tuple(to_python_text(view_of(entry->name)),
                                   describe(get_inputs(*entry)), describe(get_outputs(*entry))));
    }
    return result;
  }

  [[nodiscard]] nb::dict metadata() const {
    nb::dict result;
    for (std::size_t i = 0; i < info().metadata_count; ++i) {
      result[to_python_text(view_of(info().metadata_keys[i]))] =
          to_python_text(view_of(info().metadata_values[i]));
    }
    return result;
  }

  [[nodiscard]] nb::dict run(nb::handle feed, const std::optional<std::string>& entry_name,
                             std::optional<double> timeout_seconds,
                             std::optional<std::uint64_t> memory_limit_bytes,
                             nb::handle cancelled) const {
    const std::size_t entry = entry_name ? model_.find_entry(*entry_name) : 0;
    BorrowedInputs borrowed;
    const std::vector<Handle> inputs = convert_inputs(as_dict(feed), entry, borrowed);
    const Ports ports = get_outputs(*model_.entries()[entry]);
    std::vector<Handle> outputs(ports.size());

    Interruption interruption{cancelled};
    const LitheRunOptions options{
        .size = sizeof options,
        .entry = entry,
        .timeout_ns = timeout_seconds ? to_nanoseconds(*timeout_seconds) : 0,
        .memory_limit_bytes = memory_limit_bytes ? std::max(*memory_limit_bytes, 1UL) : 0,
        .context = &interruption,
        .should_cancel = Interruption::poll,
        .poll_interval_ns = kPollIntervalNs};
    const LitheStatus status = [&] {
      const nb::gil_scoped_release gil_release;
      return lithe_model_run(model_.get(), &options, Handle::raw(inputs), inputs.size(),
                             reinterpret_cast<LitheValue**>(outputs.data()), outputs.size());
    }();
    if (interruption.raised) throw nb::python_error(std::move(*interruption.raised));
    if (status != LITHE_OK) raise_status(status);

    nb::dict results;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      results[names_[entry].outputs[i]] = to_object(outputs[i].get(), *ports[i]->type);
    }
    return results;
  }

 private:
  struct Names {
    std::vector<nb::object> inputs;
    std::vector<nb::object> outputs;
  };

  static nb::dict as_dict(nb::handle feed) {
    if (PyDict_CheckExact(feed.ptr())) return nb::borrow<nb::dict>(feed);
    if (!nb::hasattr(feed, "keys")) {
      fail("the inputs must be a mapping from names to values, not {}",
           nb::inst_name(feed).c_str());
    }
    nb::dict copy;
    copy.update(feed);
    return copy;
  }

  std::vector<Handle> convert_inputs(const nb::dict& feed, std::size_t entry,
                                     BorrowedInputs& borrowed) const {
    const Ports ports = get_inputs(*model_.entries()[entry]);
    std::vector<Handle> inputs;
    inputs.reserve(ports.size());
    borrowed.objects.reserve(ports.size());
    std::size_t provided_count = 0;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const nb::handle name = names_[entry].inputs[i];
      const nb::object value = nb::borrow(PyDict_GetItem(feed.ptr(), name.ptr()));
      provided_count += value.is_valid();
      if (!value.is_valid() && ports[i]->type->kind != LITHE_OPTIONAL)
        fail_input_names(feed, entry, name);
      inputs.push_back(
          to_value(value.is_valid() ? value : nb::none(), *ports[i]->type, name, borrowed));
    }
    if (provided_count != feed.size()) fail_input_names(feed, entry, nb::none());
    return inputs;
  }

  // A misspelled name causes both an unknown and a missing input. The unknown one is reported.
  [[noreturn]] void fail_input_names(const nb::dict& feed, std::size_t entry,
                                     nb::handle missing) const {
    const nb::object names = nb::cast(names_[entry].inputs);
    for (const nb::handle name : feed.keys()) {
      if (PySequence_Contains(names.ptr(), name.ptr()) != 1) {
        fail("there is no input {}; the inputs are {}", nb::repr(name).c_str(),
             nb::repr(names).c_str());
      }
    }
    fail("input {} is missing; the inputs are {}", nb::repr(missing).c_str(),
         nb::repr(names).c_str());
  }

  Model model_;
  std::vector<Names> names_;  // by entry
};

void load(LoadedModel* self, nb::handle source, int threads, std::vector<std::string> trust,
          std::vector<std::filesystem::path> plugin_path) {
  const ModelOptions options{threads, std::move(trust), std::move(plugin_path)};
  const auto open = [&](const auto& artifact) {
    const nb::gil_scoped_release gil_release;
    return Model(artifact, options);
  };
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    new (self) LoadedModel(open(std::as_bytes(std::span(bytes.c_str(), bytes.size()))));
  } else {
    new (self) LoadedModel(open(nb::cast<std::filesystem::path>(source)));
  }
}

nb::object read_retained_file(const RetainedFile& file) {
  nb::object contents = steal_or_throw(PyBytes_FromStringAndSize(nullptr, file.size_bytes()));
  const std::span destination(PyBytes_AS_STRING(contents.ptr()), file.size_bytes());
  {
    const nb::gil_scoped_release gil_release;
    file.read(std::as_writable_bytes(destination));
  }
  return contents;
}

// NumPy's own DLPack import rejects the dtypes that only ml_dtypes has.
nb::object view_bfloat16(const nb::ndarray<nb::ro, nb::device::cpu>& tensor) {
  const auto bfloat = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  if (tensor.dtype() != nb::dlpack::dtype{bfloat, 16, 1}) return nb::none();
  const std::vector<std::size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  return nb::cast(nb::ndarray<nb::numpy, const std::uint16_t>(
      static_cast<const std::uint16_t*>(tensor.data()), shape.size(), shape.data(),
      nb::cast(tensor), tensor.stride_ptr()));
}

}  // namespace

NB_MODULE(_runtime, module) {
  // A model that is still referenced when the interpreter exits is not a leak.
  nb::set_leak_warnings(false);
  import_numpy();
  translate_common_exceptions();
  translate_exception<StatusError>();

  module.attr("version") = lithe_version();
  module.def("view_bfloat16", view_bfloat16);
  nb::class_<RetainedFile>(module, "RetainedFile")
      .def(nb::init<std::filesystem::path>())
      .def("__bytes__", read_retained_file);
  nb::class_<LoadedModel>(module, "Model")
      .def("__init__", load)
      .def("_describe_entries", &LoadedModel::describe_entries)
      .def_prop_ro("metadata", &LoadedModel::metadata)
      .def_prop_ro("signer", [](const LoadedModel& self) { return self.info().signer; })
      .def_prop_ro("target", [](const LoadedModel& self) { return self.info().target; })
      .def_prop_ro("threads", [](const LoadedModel& self) { return self.info().threads; })
      .def("run", &LoadedModel::run, "inputs"_a, nb::kw_only(), "entry"_a = nb::none(),
           "timeout"_a = nb::none(), "memory_limit"_a = nb::none(), "cancelled"_a = nb::none(),
           "Runs an entry function, and returns its outputs by name, in the model's order.");
}

}  // namespace lithe::python
