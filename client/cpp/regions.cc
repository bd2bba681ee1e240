#include "client/cpp/regions.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/regions.h"

namespace sumac {
namespace {

constexpr size_t kMostSpares = 8;
constexpr size_t kMostSpareBytes = size_t{1} << 30;

std::string RandomName() {
  std::string name(kSweptRegionPrefix);
  std::random_device random;
  while (name.size() < kSweptRegionPrefix.size() + kSweptRegionDigits) {
    absl::StrAppend(&name, absl::Hex(random(), absl::kZeroPad8));
  }
  return name;
}

// An attempt beyond these limits would raise a signal, or fill the folder before it failed.
bool HasRoom(int file, int64_t size, OwnRegion::Pages pages) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(size, limit.rlim_cur)) return false;
  struct statvfs space{};
  return pages == OwnRegion::Pages::kSparse || fstatvfs(file, &space) != 0 || space.f_blocks == 0 ||
         std::cmp_less_equal(size, space.f_bavail * space.f_frsize);
}

}  // namespace

OwnRegion::OwnRegion(std::string folder) : folder_(std::move(folder)), name_(RandomName()) {}

OwnRegion::~OwnRegion() {
  if (owner_ == getpid()) unlink(absl::StrCat(folder_, "/", name_).c_str());
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

absl::StatusOr<std::shared_ptr<OwnRegion>> OwnRegion::Create(const std::string& folder,
                                                             int64_t size, Pages pages) {
  std::shared_ptr<OwnRegion> region(new OwnRegion(folder));
  const int file = open(absl::StrCat(folder, "/", region->name_).c_str(),
                        O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return absl::ErrnoToStatus(errno, folder);
  region->owner_ = getpid();
  const absl::Status filled = region->Fill(file, size, pages);
  close(file);
  ABSL_RETURN_IF_ERROR(filled);
  return region;
}

absl::Status OwnRegion::Fill(int file, int64_t size, Pages pages) {
  // The mapping keeps this lock, which tells the server that we are alive.
  if (flock(file, LOCK_SH) != 0) return absl::ErrnoToStatus(errno, folder_);
  constexpr mode_t kForGroup = S_ISGID | S_IWGRP;
  struct stat info{};
  if (stat(folder_.c_str(), &info) == 0 && (info.st_mode & kForGroup) == kForGroup) {
    fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP);
  }
  if (!HasRoom(file, size, pages)) return absl::ErrnoToStatus(ENOSPC, folder_);
  if (ftruncate(file, size) != 0) return absl::ErrnoToStatus(errno, folder_);
  // A page that is missing when it is first written would end the process.
  const int error = pages == Pages::kSparse ? 0 : posix_fallocate(file, 0, size);
  if (error != 0) return absl::ErrnoToStatus(error, folder_);
  void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, folder_);
  bytes_ = {static_cast<std::byte*>(data), static_cast<size_t>(size)};
  return absl::OkStatus();
}

const std::byte* OwnRegion::Peek(int64_t offset, int64_t /*size*/) const {
  return bytes_.data() + offset;
}

absl::Status OwnRegion::Read(int64_t offset, std::span<std::byte> out) const {
  std::ranges::copy(bytes_.subspan(offset, out.size()), out.begin());
  return absl::OkStatus();
}

const OwnRegion* RegionOf(const TensorView& tensor) {
  const Source* source = tensor.source.get();
  if (const auto* strided = dynamic_cast<const StridedSource*>(source)) source = &*strided->base();
  return dynamic_cast<const OwnRegion*>(source);
}

bool SharedFolder::Place(const TensorView& tensor, v1::Tensor& message) const {
  const OwnRegion* const region = RegionOf(tensor);
  if (region == nullptr || region->folder() != path_) return false;
  v1::SharedElements place;
  place.set_region(region->name());
  if (const auto* strided = dynamic_cast<const StridedSource*>(tensor.source.get())) {
    const StridedLayout& layout = strided->layout();
    if (layout.shape != tensor.spec.shape) return false;
    place.set_offset(layout.offset * SizeOf(tensor.spec.dtype));
    for (const int64_t step : layout.strides) place.add_strides(step * SizeOf(tensor.spec.dtype));
  }
  *message.mutable_shared() = std::move(place);
  return true;
}

std::shared_ptr<OwnRegion> SharedFolder::Take(int64_t size, OwnRegion::Pages pages) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spares_, [&](const Spare& spare) {
      return spare.pages == pages && std::ssize(spare.region->bytes()) >= size;
    });
    if (found != spares_.end()) {
      std::shared_ptr<OwnRegion> region = std::move(found->region);
      spares_.erase(found);
      return region;
    }
  }
  return OwnRegion::Create(path_, size, pages).value_or(nullptr);
}

void SharedFolder::Keep(std::shared_ptr<OwnRegion> region, OwnRegion::Pages pages) {
  const std::lock_guard lock(mutex_);
  spares_.push_back({std::move(region), pages});
  size_t bytes = 0;
  for (const Spare& spare : spares_) bytes += spare.region->bytes().size();
  while (spares_.size() > kMostSpares || bytes > kMostSpareBytes) {
    bytes -= spares_.front().region->bytes().size();
    spares_.erase(spares_.begin());
  }
}

}  // namespace sumac
