#include "core/plugin_host/library.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/dll/library_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/plugin_host/architecture.h"
#include "core/plugin_host/loader_lock.h"

namespace lithe {
namespace {

namespace fs = std::filesystem;

// The sizes in ABI version 1. A later field is read only from a struct whose `size` reaches it.
constexpr std::size_t kPluginBytes = 56;
constexpr std::size_t kOperatorBytes = 72;

class Descriptor {
 public:
  Descriptor(int number, std::string_view action) : number_(number) {
    if (number < 0) fail("cannot {}: {}", action, std::strerror(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  [[nodiscard]] int number() const { return number_; }

  // glibc identifies a loaded library by its path, and descriptor numbers are reused. The path
  // therefore also encodes the file's device and inode numbers in redundant separators. No other
  // file can have those numbers while this one is mapped.
  [[nodiscard]] fs::path make_unique_path() const {
    struct stat status{};
    fstat(number_, &status);
    std::string path = "/proc/self/fd/";
    for (const char digit : fmt::format("{:b}{:064b}", status.st_dev, status.st_ino)) {
      path += digit == '1' ? "./" : "/";
    }
    return path + std::to_string(number_);
  }

 private:
  int number_;
};

const LithePlugin* query_table(LithePluginQuery query) {
  const LithePlugin* table = query(LITHE_PLUGIN_ABI_VERSION);
  if (table == nullptr) {
    fail("it does not support this Lithe's plugin ABI, version {}", LITHE_PLUGIN_ABI_VERSION);
  }
  if (table->abi_version > LITHE_PLUGIN_ABI_VERSION) {
    fail("its plugin ABI version is {}, expected at most {}", table->abi_version,
         LITHE_PLUGIN_ABI_VERSION);
  }
  if (table->abi_version == 0 || table->size < kPluginBytes || table->name == nullptr ||
      (table->operator_count != 0 && table->operators == nullptr)) {
    fail("its LithePlugin lacks a size, an ABI version, a name or its operators");
  }
  for (std::size_t i = 0; i < table->operator_count; ++i) {
    const LitheOperator* op = table->operators[i];
    if (op == nullptr || op->size < kOperatorBytes || op->domain == nullptr ||
        op->name == nullptr || op->shape == nullptr || op->run == nullptr) {
      fail("its operator {} lacks a size, a domain, a name, a shape function or a run function", i);
    }
  }
  return table;
}

std::shared_ptr<const LithePlugin> load_library(const fs::path& path) {
  // The lock also covers the plugin's constructors, its destructors and its query function.
  const auto lock = lock_loader();
  const auto unload = [](const boost::dll::shared_library* library) {
    const auto unload_lock = lock_loader();
    delete library;
  };
  const std::shared_ptr<boost::dll::shared_library> library(new boost::dll::shared_library, unload);
  std::error_code error;
  // RTLD_NOW reports an unresolved symbol here, instead of terminating the process during a run.
  library->load(path, error, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  if (error) {
    const char* text = dlerror();
    std::string_view reason = text == nullptr ? "unknown reason" : text;
    if (reason.starts_with(path.native() + ": ")) reason.remove_prefix(path.native().size() + 2);
    fail("the system cannot load it: {}", reason);
  }
  if (!library->has(LITHE_PLUGIN_QUERY_SYMBOL)) {
    fail("it does not export {}", LITHE_PLUGIN_QUERY_SYMBOL);
  }
  auto& query = library->get<std::remove_pointer_t<LithePluginQuery>>(LITHE_PLUGIN_QUERY_SYMBOL);
  return {library, query_table(query)};
}

std::vector<std::string> list_exported_symbols(const fs::path& file) {
  try {
    return boost::dll::library_info(file).symbols();
  } catch (const std::exception&) {
    if (access(file.c_str(), R_OK) != 0) fail("it cannot be read: {}", std::strerror(errno));
    fail("it is not a complete ELF shared library");
  }
}

// The loader reports a library for another architecture as a missing file.
void check_architecture(const fs::path& file) {
  std::array<std::byte, kElfHeaderBytes> header{};
  std::ifstream(file).read(reinterpret_cast<char*>(header.data()), header.size());
  const std::optional<Architecture> architecture = find_image_architecture(header);
  if (architecture && architecture != kHostArchitecture) {
    fail("it is built for {}, expected {}", get_name(*architecture), get_name(kHostArchitecture));
  }
}

}  // namespace

Plugin open_plugin(const fs::path& file) {
  check_architecture(file);
  const std::vector<std::string> symbols = list_exported_symbols(file);
  if (!std::ranges::contains(symbols, LITHE_PLUGIN_QUERY_SYMBOL)) {
    fail("it does not export {}", LITHE_PLUGIN_QUERY_SYMBOL);
  }
  return {load_library(fs::absolute(file)), file};
}

Plugin open_plugin_if(const fs::path& file,
                      const std::function<bool(std::span<const std::byte>)>& accept) {
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "open it");
  const fs::path path = descriptor.make_unique_path();
  return {accept(read_file(path).view) ? load_library(path) : nullptr, file};
}

Plugin open_plugin_image(std::span<const std::byte> image) {
  const Descriptor memory(memfd_create("lithe-plugin", MFD_CLOEXEC), "create a memory file");
  while (!image.empty()) {
    const ssize_t written = write(memory.number(), image.data(), image.size());
    if (written < 0) fail("cannot write a memory file: {}", std::strerror(errno));
    image = image.subspan(written);
  }
  return {load_library(memory.make_unique_path())};
}

Plugin open_linked_plugin(LithePluginQuery query) {
  return {{std::shared_ptr<void>(), query_table(query)}};
}

fs::path get_installed_plugin_directory() {
  // /proc/self/maps has absolute paths. dladdr's may be relative to a previous working directory,
  // and for an executable it is argv[0].
  const auto address = reinterpret_cast<std::uintptr_t>(&get_installed_plugin_directory);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* dash = nullptr;
    if (std::strtoull(line.c_str(), &dash, 16) <= address &&
        address < std::strtoull(dash + 1, nullptr, 16)) {
      const fs::path binary = line.substr(line.find('/'));
      return binary.parent_path().parent_path() / "lib/lithe/plugins";
    }
  }
  return {};
}

}  // namespace lithe
