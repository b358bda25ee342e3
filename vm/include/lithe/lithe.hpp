// A thin C++20 wrapper of <lithe/lithe.h>: ownership and exceptions.
#pragma once

#include <lithe/lithe.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lithe {

// A failed call of the C API.
class StatusError : public std::runtime_error {
 public:
  explicit StatusError(LitheStatus status) : runtime_error(lithe_last_error()), status_(status) {}

  [[nodiscard]] LitheStatus status() const { return status_; }

 private:
  LitheStatus status_;
};

inline void throw_on_failure(LitheStatus status) {
  if (status != LITHE_OK) throw StatusError(status);
}

inline std::string_view view_of(const LitheString& string) { return {string.text, string.length}; }

// A counted reference to a tensor or a tuple. Layout-compatible with LitheValue*.
class Handle {
 public:
  Handle() = default;
  // Adopts an existing reference.
  explicit Handle(LitheValue* value) : value_(value) {}
  Handle(const Handle& other) : value_(lithe_value_retain(other.value_)) {}
  Handle(Handle&& other) noexcept : value_(other.release()) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Handle() { lithe_value_release(value_); }

  // A tensor over the caller's memory, which must outlive it.
  static Handle wrap(std::int32_t dtype, std::span<const std::int64_t> shape, const void* data) {
    Handle result;
    throw_on_failure(lithe_value_wrap(dtype, shape.size(), shape.data(), data, &result.value_));
    return result;
  }

  static Handle tuple(std::span<const Handle> fields, std::uint32_t tag = 0) {
    Handle result;
    throw_on_failure(lithe_value_tuple(tag, fields.size(), raw(fields), &result.value_));
    return result;
  }

  static const LitheValue* const* raw(std::span<const Handle> handles) {
    return reinterpret_cast<const LitheValue* const*>(handles.data());
  }

  [[nodiscard]] LitheValue* get() const { return value_; }
  [[nodiscard]] LitheValue* release() { return std::exchange(value_, nullptr); }

  // Null for a tuple.
  [[nodiscard]] const LitheTensor* tensor() const { return lithe_value_tensor(value_); }
  [[nodiscard]] std::span<const std::int64_t> shape() const {
    return {tensor()->shape, tensor()->rank};
  }
  // T must be the tensor's element type.
  template <class T>
  [[nodiscard]] std::span<T> elements() const {
    return {static_cast<T*>(tensor()->data), static_cast<std::size_t>(tensor()->count)};
  }

  [[nodiscard]] std::uint32_t tag() const { return lithe_value_tag(value_); }
  [[nodiscard]] std::size_t field_count() const { return lithe_value_field_count(value_); }
  [[nodiscard]] Handle field(std::size_t index) const {
    return Handle(lithe_value_retain(lithe_value_field(value_, index)));
  }

 private:
  LitheValue* value_ = nullptr;
};

// See LitheLoadOptions.
struct ModelOptions {
  int threads = 0;
  std::vector<std::string> trust;
  std::vector<std::filesystem::path> plugin_path;
};

class Model {
 public:
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {}) {
    load(options, [&](const LitheLoadOptions* raw, LitheModel** model) {
      return lithe_model_load(path.c_str(), raw, model);
    });
  }

  explicit Model(std::span<const std::byte> artifact, const ModelOptions& options = {}) {
    load(options, [&](const LitheLoadOptions* raw, LitheModel** model) {
      return lithe_model_load_memory(artifact.data(), artifact.size(), raw, model);
    });
  }

  [[nodiscard]] LitheModel* get() const { return model_.get(); }
  [[nodiscard]] const LitheModelInfo& info() const { return *lithe_model_info(get()); }
  [[nodiscard]] std::span<const LitheEntry* const> entries() const {
    return {info().entries, info().entry_count};
  }
  [[nodiscard]] std::size_t find_entry(const std::string& name) const {
    std::size_t entry = 0;
    throw_on_failure(lithe_model_find_entry(get(), name.c_str(), &entry));
    return entry;
  }

  // The `size` of the options is filled in here.
  [[nodiscard]] std::vector<Handle> run(std::span<const Handle> inputs,
                                        LitheRunOptions options = {}) const {
    options.size = sizeof options;
    const bool exists = options.entry < entries().size();
    std::vector<Handle> outputs(exists ? entries()[options.entry]->output_count : 0);
    throw_on_failure(lithe_model_run(get(), &options, Handle::raw(inputs), inputs.size(),
                                     reinterpret_cast<LitheValue**>(outputs.data()),
                                     outputs.size()));
    return outputs;
  }

 private:
  struct Free {
    void operator()(LitheModel* model) const { lithe_model_free(model); }
  };

  template <class Strings>
  static std::vector<const char*> to_c_strings(const Strings& strings) {
    std::vector<const char*> result;
    result.reserve(strings.size());
    for (const auto& string : strings) result.push_back(string.c_str());
    return result;
  }

  template <class Load>
  void load(const ModelOptions& options, Load call) {
    const std::vector<const char*> trust = to_c_strings(options.trust);
    const std::vector<const char*> directories = to_c_strings(options.plugin_path);
    const LitheLoadOptions raw{sizeof raw,   options.threads,    trust.size(),
                               trust.data(), directories.size(), directories.data()};
    LitheModel* model = nullptr;
    throw_on_failure(call(&raw, &model));
    model_.reset(model);
  }

  std::unique_ptr<LitheModel, Free> model_;
};

}  // namespace lithe
