#include "core/formats/tensor_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "core/formats/directory.h"
#include "core/formats/model_folder.h"
#include "core/formats/zarr/zarr_file.h"

namespace sumac {
namespace {

constexpr size_t kMostWarnings = 8;

}  // namespace

absl::StatusOr<std::unique_ptr<TensorFile>> TensorFile::Open(const OpenOptions& options,
                                                             const std::string& path) {
  // Each guess takes a remote storage a round trip, so the name chooses the first.
  const bool zarr_first =
      options.storage->remote() && absl::StripSuffix(path, "/").ends_with(".zarr");
  absl::StatusOr<std::unique_ptr<TensorFile>> zarr;
  if (zarr_first) zarr = OpenZarr(options, path);
  if (zarr.ok() || absl::IsUnavailable(zarr.status())) return zarr;

  const absl::StatusOr<Directory> directory = ReadDirectory(options, path);
  if (directory.ok()) return FileOf(*directory, options);
  const absl::Status& cause = directory.status();
  // A web server has many ways to answer for a folder.
  const bool may_be_folder =
      options.storage->remote() ? !absl::IsUnavailable(cause) : options.storage->List(path, 0).ok();
  if (!may_be_folder) return cause;

  if (!zarr_first) zarr = OpenZarr(options, path);
  if (zarr.ok() || !(absl::IsNotFound(zarr.status()) || absl::IsPermissionDenied(zarr.status())))
    return zarr;
  if (options.storage->remote() &&
      !(absl::IsNotFound(cause) && options.storage->List(path, 1).ok()))
    return cause;
  return OpenModelFolder(options, path);
}

std::vector<TensorEntry> TensorFile::List() {
  std::vector<TensorEntry> entries;
  Visit([&entries](std::string_view name, const absl::StatusOr<FileTensor>& tensor) {
    entries.push_back({std::string(name),
                       tensor.ok() ? absl::StatusOr<TensorSpec>(tensor->spec) : tensor.status()});
    return true;
  });
  return entries;
}

void TensorFile::Warn(std::string warning) {
  if (warnings_.size() > kMostWarnings || std::ranges::count(warnings_, warning) > 0) return;
  warnings_.push_back(warnings_.size() < kMostWarnings ? std::move(warning)
                                                       : "further warnings are left out");
}

void TensorFile::Warn(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) Warn(warning);
}

}  // namespace sumac
