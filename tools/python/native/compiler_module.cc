// lithe.lib._compiler: the driver, for lithe.compile. It opens LLVM on the first compilation.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/base/cpu.h"
#include "core/base/error.h"
#include "serializer/trust.h"
#include "tools/driver/driver.h"
#include "tools/python/native/errors.h"

namespace lithe::python {
namespace {

// Bytes are borrowed, and must outlive the result.
ModelSource to_source(nb::handle source, bool is_text) {
  if (!nb::isinstance<nb::bytes>(source))
    return open_model(nb::cast<std::filesystem::path>(source));
  const auto bytes = nb::borrow<nb::bytes>(source);
  return {.format = is_text ? ModelSource::Format::kText : ModelSource::Format::kOnnx,
          .contents = {nullptr, std::as_bytes(std::span(bytes.c_str(), bytes.size()))}};
}

// Reads a lithe.compiler.Settings, which must outlive the result.
BuildOptions to_options(nb::handle settings) {
  BuildOptions options{
      .compression = parse_compression(nb::cast<std::string>(settings.attr("compress"))),
      .kernels = parse_kernel_placement(nb::cast<std::string>(settings.attr("kernels"))),
      .embed_plugins = nb::cast<bool>(settings.attr("embed_plugins"))};
  const auto read = [&]<class Field>(Field& field, const char* name) {
    if (!nb::try_cast(settings.attr(name), field)) {
      fail("option {} has the invalid value {}", name, nb::repr(settings.attr(name)).c_str());
    }
  };
  std::string precision;
  read(precision, "precision");
  options.compile.precision = parse_precision(precision);
  read(options.compile.targets, "targets");
  read(options.compile.shapes, "shapes");
  read(options.compile.plugin_path, "plugin_path");
  if (!settings.attr("key").is_none()) read(options.key_file, "key");
  options.compile.on_progress = [settings](std::string_view stage, std::size_t done,
                                           std::size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() < 0) throw nb::python_error();
    const nb::object progress = settings.attr("progress");
    if (!progress.is_none()) progress(stage, done, total);
  };
  return options;
}

void compile_file(nb::handle source, bool is_text, nb::handle settings,
                  const std::filesystem::path& output) {
  const ModelSource model = to_source(source, is_text);
  const BuildOptions options = to_options(settings);
  const nb::gil_scoped_release gil_release;
  compile_to_file(model, output, options);
}

nb::bytes compile_bytes(nb::handle source, bool is_text, nb::handle settings, bool sign) {
  const ModelSource model = to_source(source, is_text);
  const BuildOptions options = to_options(settings);
  const Bytes artifact = [&] {
    const nb::gil_scoped_release gil_release;
    return compile_to_memory(model, options, sign ? Signing::kSigned : Signing::kUnsigned);
  }();
  return nb::bytes(artifact.view.data(), artifact.view.size());
}

std::string_view get_host_target() {
  const auto* best = std::ranges::find_if(kTargetNames, host_supports);
  return best == kTargetNames.end() ? "" : *best;
}

}  // namespace

NB_MODULE(_compiler, module) {
  translate_common_exceptions();
  module.def("compile_file", compile_file);
  module.def("compile_bytes", compile_bytes);
  module.def("get_host_target", get_host_target);
  module.def("get_library_path", get_compiler_library_path);
  module.def("get_own_public_key", [] { return to_text(derive_public_key(load_own_key())); });
  module.def("parse_shape", parse_shape);
}

}  // namespace lithe::python
