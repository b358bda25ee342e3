#include "tools/cli/tensors/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <set>

#include "core/base/error.h"
#include "core/base/file.h"
#include "tools/cli/tensors/npy.h"

namespace lithe {
namespace {

constexpr std::string_view kExtension = ".npy";
constexpr std::size_t kMaxNameBytes = 0xffff;
constexpr std::size_t kMaxChunkBytes = 1 << 30;  // minizip's sizes are 32-bit
constexpr std::uint64_t kMaxDeflateRatio = 1032;

// The state of minizip's I/O callbacks: an in-memory `input`, or an `output` file.
struct Stream {
  std::span<const std::byte> input;
  AtomicFile* output = nullptr;
  std::uint64_t file_offset = 0;
  std::exception_ptr failure;

  static Stream& from_opaque(void* self) { return *static_cast<Stream*>(self); }

  static uLong read(void* self, void*, void* buffer, uLong size) {
    Stream& stream = from_opaque(self);
    if (stream.file_offset >= stream.input.size()) return 0;
    size = std::min(size, stream.input.size() - stream.file_offset);
    std::memcpy(buffer, &stream.input[stream.file_offset], size);
    stream.file_offset += size;
    return size;
  }

  static uLong write(void* self, void*, const void* buffer, uLong size) {
    Stream& stream = from_opaque(self);
    try {
      stream.output->write(stream.file_offset, {static_cast<const std::byte*>(buffer), size});
    } catch (...) {
      stream.failure = std::current_exception();
      return 0;
    }
    stream.file_offset += size;
    return size;
  }

  static long seek(void* self, void*, ZPOS64_T offset, int origin) {
    Stream& stream = from_opaque(self);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += stream.file_offset;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += stream.input.size();
    stream.file_offset = offset;
    return 0;
  }

  zlib_filefunc64_def get_callbacks() {
    return {
        .zopen64_file = [](void* self, const void*, int) { return self; },
        .zread_file = read,
        .zwrite_file = write,
        .ztell64_file = [](void* self, void*) -> ZPOS64_T { return from_opaque(self).file_offset; },
        .zseek64_file = seek,
        .zclose_file = [](void*, void*) { return 0; },
        .zerror_file = [](void*, void*) { return 0; },
        .opaque = this};
  }
};

void check_archive(bool condition) {
  if (!condition) fail("the file is truncated or corrupted, or is not a NumPy .npz file");
}

NpzMember read_member(unzFile archive, std::size_t archive_bytes) {
  unz_file_info64 entry;
  std::string name(kMaxNameBytes, 0);
  check_archive(unzGetCurrentFileInfo64(archive, &entry, name.data(), name.size(), nullptr, 0,
                                        nullptr, 0) == UNZ_OK &&
                entry.uncompressed_size / kMaxDeflateRatio <= archive_bytes &&
                unzOpenCurrentFile(archive) == UNZ_OK);
  name.resize(entry.size_filename);
  if (name.ends_with(kExtension)) name.resize(name.size() - kExtension.size());
  const Allocation npy = allocate(entry.uncompressed_size);
  for (std::span<std::byte> remaining = npy.view; !remaining.empty();) {
    const int count =
        unzReadCurrentFile(archive, remaining.data(), std::min(remaining.size(), kMaxChunkBytes));
    check_archive(count > 0);
    remaining = remaining.subspan(count);
  }
  check_archive(unzCloseCurrentFile(archive) == UNZ_OK);  // checks the CRC
  return {name, npy.share()};
}

bool write_member(zipFile archive, const NamedTensor& member) {
  constexpr uLong kUtf8Name = 1 << 11;
  const std::string name = member.name + std::string(kExtension);
  if (name.size() > kMaxNameBytes || name.contains('\0')) {
    fail("a .npz member name exceeds {} bytes or contains a NUL byte", kMaxNameBytes);
  }
  const NpyFile npy = format_npy(member.tensor);
  const zip_fileinfo entry{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  if (zipOpenNewFileInZip4_64(archive, name.c_str(), &entry, nullptr, 0, nullptr, 0, nullptr,
                              /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, 0, kUtf8Name,
                              /*zip64=*/1) != ZIP_OK) {
    return false;
  }
  for (std::span<const std::byte> remaining :
       {std::as_bytes(std::span(npy.header)), npy.data.view}) {
    while (!remaining.empty()) {
      const std::size_t size = std::min(remaining.size(), kMaxChunkBytes);
      if (zipWriteInFileInZip(archive, remaining.data(), size) != ZIP_OK) return false;
      remaining = remaining.subspan(size);
    }
  }
  return zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

bool is_npz(std::span<const std::byte> contents) {
  return contents.size() >= 4 && (std::memcmp(contents.data(), "PK\3\4", 4) == 0 ||
                                  std::memcmp(contents.data(), "PK\5\6", 4) == 0);
}

std::vector<NpzMember> parse_npz(std::span<const std::byte> contents) {
  check_archive(is_npz(contents));
  if (contents[2] == std::byte{5}) return {};  // an empty archive, which minizip can't open
  Stream stream{.input = contents};
  zlib_filefunc64_def callbacks = stream.get_callbacks();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &callbacks), unzClose);
  check_archive(archive != nullptr);
  std::vector<NpzMember> members;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    check_archive(status == UNZ_OK);
    members.push_back(read_member(archive.get(), contents.size()));
  }
  return members;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  std::set<std::string_view> names;
  for (const NamedTensor& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      fail("cannot write '{}': two different tensors are named '{}'", path.native(), tensor.name);
    }
  }
  AtomicFile file(path);
  Stream stream{.output = &file};
  zlib_filefunc64_def callbacks = stream.get_callbacks();
  const auto close = [](zipFile archive) { return zipClose(archive, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks));
  const bool written =
      archive &&
      std::ranges::all_of(tensors,
                          [&](auto& tensor) { return write_member(archive.get(), tensor); }) &&
      close(archive.release()) == ZIP_OK;
  if (stream.failure) std::rethrow_exception(stream.failure);
  if (!written) fail("cannot write '{}'", path.native());
  file.commit();
}

}  // namespace lithe
