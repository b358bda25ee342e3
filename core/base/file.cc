#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace lithe {

void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  fail("cannot {} '{}': {}", action, path.native(), std::generic_category().message(errno));
}

// O_NONBLOCK keeps a named pipe from blocking the open, and has no effect on a regular file.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_with_errno("open", path_);
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("'{}' is {}, not a regular file", path_.native(),
         S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device");
  }
  size_bytes_ = static_cast<std::uint64_t>(status.st_size);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(std::uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor_, destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read", path_);
    if (count == 0) fail("'{}' was truncated while it was being read", path_.native());
    destination = destination.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

Bytes InputFile::map() const {
  if (size_bytes_ == 0) return {};
  void* data = mmap(nullptr, size_bytes_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (data == MAP_FAILED) fail_with_errno("map", path_);
  const auto unmap = [size_bytes = size_bytes_](void* start) { munmap(start, size_bytes); };
  return {std::shared_ptr<void>(data, unmap), {static_cast<const std::byte*>(data), size_bytes_}};
}

Bytes read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  const Allocation contents = allocate(file.size_bytes());
  file.read(0, contents.view);
  return contents.share();
}

AtomicFile::AtomicFile(const std::filesystem::path& path, Access access) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status previous = fs::status(path, ignored);
  if (fs::exists(previous) && !fs::is_regular_file(previous)) {
    fail("cannot write '{}': it exists and is not a regular file", path.native());
  }
  path_ = fs::exists(previous) ? fs::canonical(path) : path;  // writes through a symbolic link
  const fs::path directory = path_.has_parent_path() ? path_.parent_path() : ".";
  std::random_device random;
  temporary_path_ = directory / fmt::format(".lithe-{:08x}{:08x}.tmp", random(), random());

  const mode_t mode = access == Access::kOwner ? 0600 : 0666;
  // Linking an O_TMPFILE file requires /proc, and network file systems do not support O_TMPFILE.
  if (fs::exists("/proc/self/fd", ignored)) {
    descriptor_ = open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) fail_with_errno("write", path);
  if (fs::exists(previous)) fchmod(descriptor_, static_cast<mode_t>(previous.permissions()));
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("write", path_);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

void AtomicFile::flush() {
  if (fsync(descriptor_) != 0) fail_with_errno("write", path_);
}

void AtomicFile::link_temporary_path() {
  flush();
  if (std::filesystem::exists(temporary_path_)) return;
  const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno("write", path_);
  }
}

void AtomicFile::commit() {
  link_temporary_path();
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_with_errno("write", path_);
}

void AtomicFile::commit_if_absent() {
  link_temporary_path();
  if (link(temporary_path_.c_str(), path_.c_str()) != 0 && errno != EEXIST) {
    fail_with_errno("write", path_);
  }
}

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  AtomicFile file(path);
  file.write(0, bytes);
  file.commit();
}

}  // namespace lithe
