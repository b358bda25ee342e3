// The functions of <lithe/lithe.h>. No exception propagates out of them.
#include <lithe/lithe.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <string>

#include "core/base/thread_pool.h"
#include "serializer/reader.h"
#include "vm/limit_error.h"
#include "vm/model.h"
#include "vm/value.h"

namespace {

using lithe::fail;

thread_local std::string last_error;

LitheStatus set_last_error(LitheStatus status, const char* message) noexcept {
  try {
    last_error = lithe::redact_private_keys(message);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // fits the small-string buffer, so it does not allocate
  }
  return status;
}

template <class Body>
LitheStatus translate_exceptions(Body body) noexcept {
  try {
    body();
    return LITHE_OK;
  } catch (const lithe::LimitError& error) {
    return set_last_error(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return set_last_error(LITHE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return set_last_error(LITHE_FAILED, error.what());
  }
}

void require_pointer(const void* pointer, std::string_view name, std::size_t count = 1) {
  if (pointer == nullptr && count != 0) fail("`{}` is null", name);
}

// Converts an options struct from an older or newer header version to this one.
template <class Options>
Options normalize_options(const Options* provided) {
  Options options{};
  if (provided == nullptr) return options;
  if (provided->size == sizeof options) return *provided;
  if (provided->size < sizeof provided->size)
    fail("options.size is {}, expected the size of the struct", provided->size);
  const std::span bytes(reinterpret_cast<const char*>(provided), provided->size);
  const std::size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    fail("options sets a field that Lithe {} does not support", LITHE_VERSION);
  }
  std::memcpy(&options, provided, known);
  return options;
}

LitheModel* load_model(const lithe::ArtifactSource& source, const LitheLoadOptions* provided) {
  const LitheLoadOptions options = normalize_options(provided);
  require_pointer(options.trust, "trust", options.trust_count);
  require_pointer(options.plugin_path, "plugin_path", options.plugin_path_count);
  lithe::ReadOptions read_options{.threads =
                                      lithe::ThreadPoolContext(options.threads).thread_count()};
  for (const char* key : std::span(options.trust, options.trust_count)) {
    require_pointer(key, "trust[i]");
    read_options.trust += (read_options.trust.empty() ? "" : ",") + std::string(key);
  }
  lithe::vm::PluginSearch search;
  for (const char* directory : std::span(options.plugin_path, options.plugin_path_count)) {
    require_pointer(directory, "plugin_path[i]");
    search.plugin_path.emplace_back(directory);
  }
  lithe::Artifact artifact = lithe::read_artifact(source, read_options);
  const auto* path = std::get_if<std::filesystem::path>(&source);
  if (path != nullptr) search.artifact_directory = std::filesystem::absolute(*path).parent_path();
  try {
    return new LitheModel(std::move(artifact), search, read_options.threads);
  } catch (const lithe::LimitError&) {
    throw;
  } catch (const lithe::Error& error) {
    fail("cannot load {}: {}", path != nullptr ? fmt::format("'{}'", path->native()) : "the model",
         error.what());
  }
}

}  // namespace

const char* lithe_last_error() { return last_error.c_str(); }

const char* lithe_version() { return LITHE_VERSION; }

const char* lithe_dtype_name(int32_t dtype) {
  const std::optional<lithe::DType> known = lithe::find_dtype_by_code(dtype);
  return known ? lithe::get_name(*known).data() : nullptr;  // the names are string literals
}

size_t lithe_dtype_size(int32_t dtype) {
  const std::optional<lithe::DType> known = lithe::find_dtype_by_code(dtype);
  return known ? lithe::get_byte_width(*known) : 0;
}

LitheStatus lithe_value_wrap(int32_t dtype, size_t rank, const int64_t* shape, const void* data,
                             LitheValue** value) {
  return translate_exceptions([&] {
    require_pointer(value, "value");
    *value = nullptr;
    const std::optional<lithe::DType> known = lithe::find_dtype_by_code(dtype);
    if (!known) fail("dtype {} is not a valid LitheDType", dtype);
    if (rank > lithe::kMaxRank) fail("rank is {}, expected at most {}", rank, lithe::kMaxRank);
    require_pointer(shape, "shape", rank);
    const std::int64_t width = lithe::get_byte_width(*known);
    const std::int64_t count = lithe::compute_size_bytes(*known, {shape, rank}) / width;
    require_pointer(data, "data", count);
    if (count != 0 && (reinterpret_cast<std::uintptr_t>(data) & (width - 1)) != 0) {
      fail("`data` must be aligned to {} bytes for {}", width, lithe::get_name(*known));
    }
    *value = lithe::vm::make_value({sizeof(LitheTensor), dtype, static_cast<std::uint32_t>(rank),
                                    shape, count, const_cast<void*>(data)});
  });
}

LitheStatus lithe_value_tuple(uint32_t tag, size_t field_count, const LitheValue* const* fields,
                              LitheValue** value) {
  return translate_exceptions([&] {
    require_pointer(value, "value");
    *value = nullptr;
    require_pointer(fields, "fields", field_count);
    const std::span provided(fields, field_count);
    for (const LitheValue* field : provided) require_pointer(field, "fields[i]");
    *value = lithe::vm::make_tuple_value(tag, field_count);
    std::ranges::transform(provided, (*value)->fields().begin(), lithe::vm::retain_value);
  });
}

LitheValue* lithe_value_retain(const LitheValue* value) { return lithe::vm::retain_value(value); }

void lithe_value_release(LitheValue* value) { lithe::vm::release_value(value); }

const LitheTensor* lithe_value_tensor(const LitheValue* value) {
  return value->is_tensor() ? &value->tensor : nullptr;
}

uint32_t lithe_value_tag(const LitheValue* value) { return value->tag; }

size_t lithe_value_field_count(const LitheValue* value) { return value->field_count; }

const LitheValue* lithe_value_field(const LitheValue* value, size_t index) {
  return index < value->field_count ? value->fields()[index] : nullptr;
}

LitheStatus lithe_model_load(const char* path, const LitheLoadOptions* options,
                             LitheModel** model) {
  return translate_exceptions([&] {
    require_pointer(model, "model");
    *model = nullptr;
    require_pointer(path, "path");
    *model = load_model(std::filesystem::path(path), options);
  });
}

LitheStatus lithe_model_load_memory(const void* data, size_t size_bytes,
                                    const LitheLoadOptions* options, LitheModel** model) {
  return translate_exceptions([&] {
    require_pointer(model, "model");
    *model = nullptr;
    require_pointer(data, "data", size_bytes);
    *model = load_model(std::span(static_cast<const std::byte*>(data), size_bytes), options);
  });
}

void lithe_model_free(LitheModel* model) { delete model; }

const LitheModelInfo* lithe_model_info(const LitheModel* model) { return &model->info(); }

LitheStatus lithe_model_find_entry(const LitheModel* model, const char* name, size_t* entry) {
  return translate_exceptions([&] {
    require_pointer(model, "model");
    require_pointer(name, "name");
    require_pointer(entry, "entry");
    *entry = model->find_entry(name);
  });
}

LitheStatus lithe_model_run(const LitheModel* model, const LitheRunOptions* options,
                            const LitheValue* const* inputs, size_t input_count,
                            LitheValue** outputs, size_t output_count) {
  const std::span results(outputs, outputs != nullptr ? output_count : 0);
  std::ranges::fill(results, nullptr);
  const LitheStatus status = translate_exceptions([&] {
    require_pointer(model, "model");
    require_pointer(inputs, "inputs", input_count);
    require_pointer(outputs, "outputs", output_count);
    model->run(normalize_options(options), {inputs, input_count}, results);
  });
  if (status != LITHE_OK) {
    for (LitheValue*& result : results) lithe_value_release(std::exchange(result, nullptr));
  }
  return status;
}
