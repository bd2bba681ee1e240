#include "core/formats/tensor_file.h"

#include <algorithm>
#include <utility>

#include "core/formats/directory.h"
#include "core/formats/model_folder.h"

namespace sumac {
namespace {

constexpr size_t kMostWarnings = 8;

}  // namespace

absl::StatusOr<std::unique_ptr<TensorFile>> TensorFile::Open(const OpenOptions& options,
                                                             const std::string& path) {
  const absl::StatusOr<Directory> directory = ReadDirectory(options, path);
  if (directory.ok()) return FileOf(*directory, options);
  if (!OpenFolder(options, path).ok()) return directory.status();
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
