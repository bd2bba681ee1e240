#include "core/storage/storage.h"

#include <dirent.h>
#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

class AnyPath final : public Storage {
 public:
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override {
    if (path.find('\0') != std::string::npos) return FileError(ENOENT, path);
    Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder.valid()) return FileError(errno, path);
    return ListFolder(std::move(folder), path, most);
  }

 private:
  absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                   Head /*head*/) const override {
    return File::Open(path);
  }
};

}  // namespace

absl::StatusOr<int64_t> Storage::ReadAll(const std::string& path, std::span<std::byte> room) const {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, OpenFile(path, Head::kNotWanted));
  if (file->size() > std::ssize(room)) return TooLargeError(path, room.size());
  ABSL_RETURN_IF_ERROR(file->ReadOnce(0, room.first(file->size())));
  ABSL_RETURN_IF_ERROR(file->CheckUnchanged());
  return file->size();
}

std::shared_ptr<const Storage> LocalStorage() { return std::make_shared<AnyPath>(); }

absl::StatusOr<std::vector<FolderEntry>> ListFolder(Descriptor folder, const std::string& path,
                                                    size_t most) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(folder.get()), &closedir);
  if (listing == nullptr) return FileError(errno, path);
  folder.Release();
  std::vector<FolderEntry> entries;
  while (entries.size() < most) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (entry == nullptr && errno != 0) return FileError(errno, path);
    if (entry == nullptr) break;
    if (entry->d_name[0] == '.') continue;
    entries.push_back({entry->d_name, entry->d_type == DT_REG   ? FolderEntry::kFile
                                      : entry->d_type == DT_DIR ? FolderEntry::kFolder
                                                                : FolderEntry::kLink});
  }
  return entries;
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  const bool slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return absl::StrCat(folder, slash ? "/" : "", name);
}

absl::Status TooLargeError(std::string_view path, size_t most) {
  return Unreadable(FileLabel(path), "is damaged: it has more than the ", most,
                    " bytes that its stated size can take");
}

}  // namespace sumac
