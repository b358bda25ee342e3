#include "tools/python/native/retained_file.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/base/error.h"
#include "core/base/file.h"

namespace lithe::python {
namespace {

// At least the artifact header, whose digests cover every other byte of the file.
constexpr std::size_t kHeaderBytes = 256;

}  // namespace

RetainedFile::RetainedFile(std::filesystem::path path) : path_(std::move(path)) {
  const InputFile file(path_);
  mapping_ = file.map();
  const Allocation header = allocate(std::min(kHeaderBytes, size_bytes()));
  file.read(0, header.view);
  header_ = header.share();
}

void RetainedFile::read(std::span<std::byte> destination) const {
  // Beyond the end of a truncated file, this read fails where a load would raise SIGBUS.
  const InputFile memory("/proc/self/mem");
  try {
    memory.read(reinterpret_cast<std::uintptr_t>(mapping_.view.data()), destination);
  } catch (const Error&) {
    fail("'{}' was truncated or overwritten after the model was loaded from it", path_.native());
  }
  if (!std::ranges::starts_with(destination, header_.view)) {
    fail("'{}' was overwritten after the model was loaded from it", path_.native());
  }
}

}  // namespace lithe::python
