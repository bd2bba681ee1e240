#include "core/files/tensor_file.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/files/format.h"
#include "core/files/messages.h"
#include "core/files/model_folder.h"
#include "core/files/npy.h"
#include "core/files/npz.h"
#include "core/files/safetensors.h"
#include "core/files/shard_index.h"
#include "core/files/tensor_table.h"

namespace sumac {
namespace {

constexpr size_t kMostWarnings = 8;

absl::StatusOr<std::unique_ptr<TensorTable>> OpenNpy(const std::shared_ptr<const File>& file) {
  const std::string label = FileLabel(file->path());
  ABSL_ASSIGN_OR_RETURN(NpyArray array, ReadNpy(file, file->size(), Trailing::kAllowed, label));
  auto table = std::make_unique<SingleTensor>(file->path(), std::move(array.tensor));
  if (array.bytes_after > 0) {
    table->Warn(absl::StrCat(label, " has ", array.bytes_after,
                             " unread bytes after its first array; for several arrays in one "
                             "file, use numpy.savez"));
  }
  return table;
}

// `root` is null for a local file.
absl::StatusOr<std::unique_ptr<TensorTable>> OpenFile(const DataRoot* root, const std::string& path,
                                                      bool is_shard) {
  ABSL_ASSIGN_OR_RETURN(const auto file, root == nullptr ? File::Open(path) : root->OpenFile(path));
  ABSL_ASSIGN_OR_RETURN(const Format format, DetectFormat(*file));
  if (format == Format::kSafetensors) return OpenSafetensors(file);
  if (format == Format::kNpz) return OpenNpz(file);
  if (is_shard) return Unreadable(FileLabel(path), "is named as a shard, but is not .safetensors");
  if (format == Format::kNpy) return OpenNpy(file);
  return OpenShardIndex(
      *file, [root](const std::string& shard) { return OpenFile(root, shard, /*is_shard=*/true); });
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenAny(const DataRoot* root, const std::string& path) {
  const auto open_file = [root](const std::string& file) {
    return OpenFile(root, file, /*is_shard=*/false);
  };
  const auto open_folder = [root](const std::string& folder) {
    return root == nullptr ? OpenFolder(folder) : root->OpenFolder(folder);
  };
  absl::StatusOr<std::unique_ptr<TensorFile>> file = open_file(path);
  if (file.ok() || !open_folder(path).ok()) return file;
  return OpenModelFolder(path, open_folder, open_file);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TensorFile>> TensorFile::Open(const DataRoot& root,
                                                             const std::string& path) {
  return OpenAny(&root, path);
}

absl::StatusOr<std::unique_ptr<TensorFile>> TensorFile::OpenLocal(const std::string& path) {
  return OpenAny(nullptr, path);
}

void TensorFile::Warn(std::string warning) {
  if (warnings_.size() > kMostWarnings || std::ranges::count(warnings_, warning) > 0) return;
  warnings_.push_back(warnings_.size() < kMostWarnings ? std::move(warning)
                                                       : "further warnings are left out");
}

}  // namespace sumac
