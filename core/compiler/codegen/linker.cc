#include "core/compiler/codegen/linker.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/FileSystem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <future>
#include <mutex>

#include "core/base/error.h"
#include "core/base/file.h"

LLD_HAS_DRIVER(elf)

namespace lithe::codegen {
namespace {

std::string get_descriptor_path(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

void write_archive(int descriptor, std::span<const std::string> objects) {
  std::vector<llvm::NewArchiveMember> members;
  for (const std::string& object : objects) {
    members.emplace_back(llvm::MemoryBufferRef(object, "kernels.o"));
  }
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  llvm::cantFail(llvm::writeArchiveToStream(stream, members, llvm::SymtabWritingMode::NoSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false));
  if (const std::error_code error = stream.error()) {
    stream.clear_error();
    fail("cannot write the kernels to a memory file: {}", error.message());
  }
}

void run_lld(const std::string& archive_path, const std::string& output_path) {
  std::vector arguments{"ld.lld", "-shared", "--no-undefined", "--strip-all", "--no-rosegment"};
  arguments.append_range(std::array{"--hash-style=gnu", "--threads=1", "-o", output_path.c_str(),
                                    "--whole-archive", archive_path.c_str()});
  std::string report;
  llvm::raw_string_ostream stream(report);
  // lld keeps its state in globals.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    fail("cannot link the kernels: {}", report);
  }
}

Bytes read_pipe(int descriptor) {
  llvm::SmallVector<char, 0> contents;
  if (llvm::Error error = llvm::sys::fs::readNativeFileToEOF(descriptor, contents)) {
    fail("cannot read the linked kernels: {}", toString(std::move(error)));
  }
  return copy_bytes(std::as_bytes(std::span(contents)));
}

}  // namespace

// lld takes only paths. Its input is an archive in a memory file. Its output is a pipe, because it
// writes a regular file through a temporary one in the same directory.
Bytes link_objects(std::span<const std::string> objects) {
  const int archive = memfd_create("lithe-objects", MFD_CLOEXEC);
  if (archive < 0) fail_with_errno("create", "a memory file for linking");
  const llvm::scope_exit close_archive([&] { close(archive); });
  write_archive(archive, objects);

  std::array<int, 2> pipe_ends{};
  if (pipe2(pipe_ends.data(), O_CLOEXEC) != 0) fail_with_errno("create", "a pipe for linking");
  const llvm::scope_exit close_read_end([&] { close(pipe_ends[0]); });
  std::future<Bytes> library;
  {
    const llvm::scope_exit close_write_end([&] { close(pipe_ends[1]); });
    library = std::async(std::launch::async, read_pipe, pipe_ends[0]);
    run_lld(get_descriptor_path(archive), get_descriptor_path(pipe_ends[1]));
  }
  return library.get();
}

}  // namespace lithe::codegen
