#include "core/compiler/onnx/external_data.h"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <vector>

#include "core/base/error.h"
#include "core/base/source_file.h"

namespace lithe::importer {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& directory) {
  return std::ranges::mismatch(directory, path).in1 == directory.end();
}

// The Hugging Face cache stores a snapshot's files as links to CACHE/REPOSITORY/blobs/ETAG. Follows
// the links from `path` to the first such blob, and returns its directory, or an empty path.
fs::path find_blob_directory(fs::path path) {
  constexpr int kMaxLinkCount = 40;  // Linux's limit
  std::error_code error;
  for (int link_count = 0; link_count < kMaxLinkCount && !error; ++link_count) {
    fs::path directory = fs::canonical(path.parent_path(), error);
    if (directory.filename() == "blobs") return directory;
    if (!error) path = directory / fs::read_symlink(path, error);
  }
  return {};
}

// Whether `path`, which resolves to `target`, is a blob of the model's own repository.
bool is_blob_of_same_repository(const fs::path& model_path, const fs::path& path,
                                const fs::path& target) {
  const fs::path blobs = find_blob_directory(path);
  if (blobs.empty() || blobs != find_blob_directory(fs::absolute(model_path))) return false;
  // Since huggingface_hub 2, a blob may be a link to CACHE/blobs/PREFIX/HASH, a store that all
  // repositories share and that a marker file identifies.
  const fs::path store = blobs.parent_path().parent_path() / "blobs";
  std::error_code ignored;
  return target.parent_path() == blobs ||
         (target.parent_path().parent_path() == store &&
          fs::exists(store / ".huggingface-shared-blobs", ignored));
}

// Returns the canonical path of the file at `location`, or fails if the model may not read it.
fs::path resolve_location(const fs::path& model_path, const std::string& location) {
  if (model_path.empty()) {
    fail("the data is in the external file '{}'; compile the model from its path, not from memory",
         location);
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.contains('\0') || relative.is_absolute() ||
      *relative.begin() == "..") {
    fail("the external data location is '{}', expected a path within the model's directory",
         location);
  }
  std::error_code error;
  const fs::path directory = fs::canonical(fs::absolute(model_path).parent_path(), error);
  const fs::path path = directory / relative;
  fs::path target = fs::canonical(path, error);
  if (error) fail("cannot open external data '{}': {}", path.native(), error.message());
  if (!is_within(target, directory) && !is_blob_of_same_repository(model_path, path, target)) {
    fail("external data '{}' links to '{}', expected a path within the model's directory", location,
         target.native());
  }
  return target;
}

// Reads `ranges`, which lie within `file`, into `results`.
void read_ranges(const SourceFile& file, std::vector<ExternalRange> ranges,
                 std::map<ExternalRange, Bytes>& results) {
  std::ranges::sort(ranges, {}, &ExternalRange::offset);
  // Merging overlapping ranges bounds the total allocation by the file's size.
  std::vector<FileRange> merged;
  std::vector<std::size_t> merged_indices;
  for (const ExternalRange& range : ranges) {
    if (merged.empty() || range.offset >= merged.back().offset + merged.back().size_bytes) {
      merged.push_back({.offset = range.offset});
    }
    FileRange& last = merged.back();
    last.size_bytes = std::max(last.size_bytes, range.offset + range.size_bytes - last.offset);
    merged_indices.push_back(merged.size() - 1);
  }
  const std::vector<Bytes> contents = file.read(merged);
  for (const auto& [range, index] : std::views::zip(ranges, merged_indices)) {
    results[range] = {
        contents[index].owner,
        contents[index].view.subspan(range.offset - merged[index].offset, range.size_bytes)};
  }
}

}  // namespace

std::map<ExternalRange, Bytes> read_external_data(
    const ModelSource& source, const std::map<ExternalRange, std::string>& tensor_names) {
  std::map<std::string, fs::path> paths_by_location;
  std::map<fs::path, std::vector<ExternalRange>> ranges_by_path;
  for (const auto& [range, name] : tensor_names) {
    fs::path& path = paths_by_location[range.location];
    try {
      if (path.empty()) path = resolve_location(source.path, range.location);
    } catch (const Error& error) {
      fail("tensor '{}': {}", name, error.what());
    }
    ranges_by_path[path].push_back(range);
  }

  std::map<ExternalRange, Bytes> results;
  std::vector<FileVersion> versions;
  for (const auto& [path, ranges] : ranges_by_path) {
    if (source.on_external_data) source.on_external_data(path);
    const SourceFile file(path);
    for (const ExternalRange& range : ranges) {
      if (range.offset > file.size_bytes() || range.size_bytes > file.size_bytes() - range.offset) {
        fail(
            "tensor '{}' needs {} bytes from offset {} of '{}', which has only {}; is that file "
            "truncated or a Git LFS pointer?",
            tensor_names.at(range), range.size_bytes, range.offset, range.location,
            file.size_bytes());
      }
    }
    read_ranges(file, ranges, results);
    versions.push_back(file.version());
  }
  std::ranges::for_each(versions, check_is_current);
  return results;
}

}  // namespace lithe::importer
