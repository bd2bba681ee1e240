#include "core/storage/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <ctime>
#include <mutex>
#include <random>
#include <system_error>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "core/backend/phase_clock.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

absl::Status CheckRegular(const struct stat& info, const std::string& path) {
  if (S_ISREG(info.st_mode)) return absl::OkStatus();
  if (S_ISDIR(info.st_mode)) return FileError(EISDIR, path);
  return Unreadable(FileLabel(path), "is a pipe, socket or device, not a regular file");
}

int64_t Nanoseconds(const timespec& time) {
  // Wraps for absurd dates, which need only differ.
  return static_cast<int64_t>(uint64_t{1'000'000'000} * time.tv_sec + time.tv_nsec);
}

bool IsSettled(const timespec& changed) {
  // The kernel ticks at least every 10 ms. File systems that keep no fractions tick every second or
  // two.
  const double tick = changed.tv_nsec == 0 ? 2.5 : 0.025;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const double age = std::difftime(now.tv_sec, changed.tv_sec) +
                     1e-9 * static_cast<double>(now.tv_nsec - changed.tv_nsec);
  return std::abs(age) > tick;
}

// Asking about every page would take a tenth as long as reducing them, so this takes a sample.
bool SeemsResident(int fd, const Mapping& mapping, int64_t offset, int64_t size) {
  constexpr int64_t kSamples = 16;
  constexpr int64_t kLeastStride = 256 << 10;
  const int64_t stride = std::max(size / kSamples, kLeastStride);
  // A question may bring its page in, so the next ones are about others.
  thread_local std::minstd_rand random(std::random_device{}());
  const int64_t first =
      std::uniform_int_distribution<int64_t>(0, std::min(stride, size) - 1)(random);
  for (int64_t at = offset + first; at < offset + size; at += stride) {
    std::byte byte{};
    const iovec into = {&byte, 1};
    if (preadv2(fd, &into, 1, at, RWF_NOWAIT) == 1) continue;
    // mincore says yes of every file that is another user's, so it only stands in.
    if (errno != EOPNOTSUPP || !mapping.InCore(at)) return false;
  }
  return true;
}

std::string VersionOf(const struct stat& info) {
  return absl::StrCat(info.st_dev, " ", info.st_ino, " ", info.st_size, " ",
                      Nanoseconds(info.st_mtim), " ", Nanoseconds(info.st_ctim));
}

class LocalFile final : public File {
 public:
  LocalFile(Descriptor descriptor, std::string path, const struct stat& info)
      : File(std::move(path), info.st_size, VersionOf(info), IsSettled(info.st_ctim)),
        descriptor_(std::move(descriptor)),
        written_at_(Nanoseconds(info.st_mtim)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  absl::Status CheckUnchanged() const override;
  std::shared_ptr<const Mapping> MapIfResident(int64_t offset, int64_t size) const override;
  absl::Status CheckMapped(const Mapping& mapping, int64_t end) const override;

 private:
  absl::Status ShrankError(int64_t offset) const;

  Descriptor descriptor_;
  int64_t written_at_;
  mutable std::mutex mutex_;
  // Made when it is first needed.
  mutable std::shared_ptr<const Mapping> mapping_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::shared_ptr<const File>> OpenAt(int folder, const std::string& name, bool follow,
                                                   const std::string& path) {
  // Looks first, because merely opening a pipe or a device has effects.
  struct stat info{};
  if (fstatat(folder, name.c_str(), &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    return FileError(errno, path);
  }
  if (S_ISLNK(info.st_mode)) return FileError(ELOOP, path);
  ABSL_RETURN_IF_ERROR(CheckRegular(info, path));
  Descriptor descriptor(
      openat(folder, name.c_str(),
             O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (follow ? 0 : O_NOFOLLOW)));
  if (!descriptor.valid() || fstat(descriptor.get(), &info) != 0) return FileError(errno, path);
  ABSL_RETURN_IF_ERROR(CheckRegular(info, path));
  return std::make_shared<const LocalFile>(std::move(descriptor), path, info);
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::shared_ptr<const File>> File::Open(const std::string& path) {
  if (path.find('\0') != std::string::npos) return FileError(ENOENT, path);
  return OpenAt(AT_FDCWD, path, /*follow=*/true, path);
}

absl::StatusOr<std::shared_ptr<const File>> File::OpenEntry(const Descriptor& folder,
                                                            const std::string& name,
                                                            const std::string& path) {
  return OpenAt(folder.get(), name, /*follow=*/false, path);
}

absl::Status LocalFile::Read(int64_t offset, std::span<std::byte> out) const {
  const ActivityScope reading(Activity::kReading);
  while (!out.empty()) {
    const ssize_t got = pread(descriptor_.get(), out.data(), out.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return FileError(errno, path());
    if (got == 0) return ShrankError(offset);
    offset += got;
    out = out.subspan(got);
  }
  return absl::OkStatus();
}

std::shared_ptr<const Mapping> LocalFile::MapIfResident(int64_t offset, int64_t size) const {
  if (size == 0) return nullptr;
  std::unique_lock lock(mutex_);
  if (mapping_ == nullptr || mapping_->lost())
    mapping_ = Mapping::Create(descriptor_.get(), File::size());
  std::shared_ptr<const Mapping> mapping = mapping_;
  lock.unlock();
  return mapping != nullptr && SeemsResident(descriptor_.get(), *mapping, offset, size) ? mapping
                                                                                        : nullptr;
}

absl::Status LocalFile::CheckMapped(const Mapping& mapping, int64_t end) const {
  // A cut within the last page raises no signal, and leaves zeros.
  struct stat info{};
  if (fstat(descriptor_.get(), &info) != 0) return FileError(errno, path());
  if (info.st_size < end) return ShrankError(info.st_size);
  if (!mapping.lost()) return absl::OkStatus();
  return Unreadable(FileLabel(path()),
                    "shrank while it was read, or its disk failed; it was cut short "
                    "for a moment, so ask again");
}

absl::Status LocalFile::ShrankError(int64_t offset) const {
  return Unreadable(FileLabel(path()), "shrank while it was read: it had ", size(),
                    " bytes, and is now cut short of byte ", offset,
                    "; ask again once it is written");
}

absl::Status LocalFile::CheckUnchanged() const {
  struct stat info{};
  if (fstat(descriptor_.get(), &info) != 0) return FileError(errno, path());
  const bool same = info.st_size == size() && Nanoseconds(info.st_mtim) == written_at_;
  return same ? absl::OkStatus() : ChangedError(path());
}

absl::Status ChangedError(std::string_view path) {
  return absl::FailedPreconditionError(
      absl::StrCat(FileLabel(path), " changed while it was read; ask again once it is written"));
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::Status FileError(int error, std::string_view path) {
  const std::string label = FileLabel(path);
  const std::string message = absl::StrCat(label, ": ", std::generic_category().message(error));
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return absl::NotFoundError(message);
    case EISDIR:
      return Unreadable(label, "is a directory; name a file in it");
    case ELOOP:
    case ENAMETOOLONG:
      return absl::InvalidArgumentError(message);
    case EMFILE:
    case ENFILE:
      return absl::UnavailableError(absl::StrCat("busy: ", message));
    default:
      return {absl::ErrnoToStatusCode(error), message};
  }
}

}  // namespace sumac
