// Internal. The files that a client makes in a server's folder of shared memory.

#ifndef SUMAC_CLIENT_CPP_REGIONS_H_
#define SUMAC_CLIENT_CPP_REGIONS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "core/tensor/slice.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

// A file, mapped. It is deleted with this object, or by the server if the process is killed.
class OwnRegion final : public Source {
 public:
  // The server allocates those pages of a sparse one that it writes.
  enum class Pages : uint8_t { kAllocated, kSparse };
  // Fails with the system's reason, as when the folder is full. `size` is not 0.
  static absl::StatusOr<std::shared_ptr<OwnRegion>> Create(const std::string& folder, int64_t size,
                                                           Pages pages = Pages::kAllocated);
  OwnRegion(const OwnRegion&) = delete;
  OwnRegion& operator=(const OwnRegion&) = delete;
  ~OwnRegion() override;

  const std::string& folder() const { return folder_; }
  const std::string& name() const { return name_; }
  std::span<std::byte> bytes() const { return bytes_; }

  const std::byte* Peek(int64_t offset, int64_t size) const override;
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;

 private:
  explicit OwnRegion(std::string folder);

  absl::Status Fill(int file, int64_t size, Pages pages);

  const std::string folder_;
  const std::string name_;
  // The process that made the file; a child of it leaves that alone.
  int owner_ = 0;
  std::span<std::byte> bytes_;
};

// The region that holds the elements of `tensor`, or null.
const OwnRegion* RegionOf(const TensorView& tensor);

// A folder that the server has proved to share. Thread-safe.
class SharedFolder {
 public:
  explicit SharedFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }

  // Makes `message` name the elements of `tensor`, if they lie in this folder.
  bool Place(const TensorView& tensor, v1::Tensor& message) const;

  // A region of at least `size` bytes that was kept, or a new one. Null if the folder is full.
  std::shared_ptr<OwnRegion> Take(int64_t size, OwnRegion::Pages pages);
  // Making a region's pages takes longer than filling them.
  void Keep(std::shared_ptr<OwnRegion> region, OwnRegion::Pages pages);

 private:
  struct Spare {
    std::shared_ptr<OwnRegion> region;
    OwnRegion::Pages pages;
  };

  const std::string path_;
  std::mutex mutex_;
  // The latest is last.
  std::vector<Spare> spares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_REGIONS_H_
