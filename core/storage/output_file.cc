#include "core/storage/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

// Where the links of `path` end, whether or not anything is there. Empty if they lead to one of the
// process's own descriptors. They must have no loop.
fs::path FollowLinks(fs::path path) {
  for (std::error_code no_link;;) {
    const fs::path next = fs::read_symlink(path, no_link);
    if (no_link) return path;
    const fs::path folder = path.parent_path();
    struct statfs system{};
    if (statfs((folder / ".").c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
      return {};
    path = folder / next;
  }
}

bool Exchange(const fs::path& a, const fs::path& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      target_(std::move(other.target_)),
      draft_(std::exchange(other.draft_, {})),
      descriptor_(std::move(other.descriptor_)),
      existed_(other.existed_) {}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::StatusOr<OutputFile> OutputFile::Prepare(const std::string& path) {
  OutputFile file(path);
  struct stat old{};
  file.existed_ = stat(path.c_str(), &old) == 0;
  if (file.existed_ ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) {
    return FileError(errno, path);
  }
  if (S_ISDIR(old.st_mode)) return FileError(EISDIR, path);
  if (!file.existed_ || S_ISREG(old.st_mode)) file.target_ = FollowLinks(path);
  if (file.target_.empty()) return file;

  const fs::path draft =
      file.target_.parent_path() / absl::StrCat(".sumac-", absl::Hex(std::random_device()()));
  const mode_t mode = file.existed_ ? old.st_mode & 0777 : 0666;
  file.descriptor_ = Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file.descriptor_.valid()) return FileError(errno, path);
  file.draft_ = draft;
  // Not every user and every file system may keep these two, and the file is of use without them.
  if (file.existed_) {
    [[maybe_unused]] const int owned = fchown(file.descriptor_.get(), old.st_uid, old.st_gid);
    fchmod(file.descriptor_.get(), mode);
  }
  return file;
}

absl::Status OutputFile::Check(const std::string& path) { return Prepare(path).status(); }

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(OutputFile file, Prepare(path));
  if (file.target_.empty()) {
    file.descriptor_ = Descriptor(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!file.descriptor_.valid()) return FileError(errno, path);
  }
  return file;
}

absl::Status OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return FileError(errno, path_);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Close() {
  const Descriptor closing = std::exchange(descriptor_, Descriptor(-1));
  // Some file systems tell only now that they are full. A pipe has nothing to tell.
  if (!closing.valid() || fsync(closing.get()) == 0 || errno == EINVAL) return absl::OkStatus();
  return FileError(errno, path_);
}

absl::Status OutputFile::Commit(std::span<OutputFile> files) {
  for (OutputFile& file : files) ABSL_RETURN_IF_ERROR(file.Close());
  for (size_t i = 0; i < files.size(); ++i) {
    if (absl::Status status = files[i].Replace(); !status.ok()) {
      while (i > 0) files[--i].PutBack();
      return status;
    }
  }
  return absl::OkStatus();
}

// An exchange keeps the old file under the draft's name. A file system without one, such as NFS,
// cannot put that back.
absl::Status OutputFile::Replace() {
  if (target_.empty() || (existed_ && Exchange(draft_, target_))) return absl::OkStatus();
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) return FileError(errno, path_);
  draft_.clear();
  return absl::OkStatus();
}

void OutputFile::PutBack() {
  if (!draft_.empty()) Exchange(draft_, target_);
  if (!existed_) unlink(target_.c_str());
}

}  // namespace sumac
