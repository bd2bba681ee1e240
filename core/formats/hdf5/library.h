// The one way into libhdf5, which reads only headers and indexes for us. It gets its bytes from a
// File of ours, and so can open no other file. One thread at a time may use it.

#ifndef SUMAC_CORE_FORMATS_HDF5_LIBRARY_H_
#define SUMAC_CORE_FORMATS_HDF5_LIBRARY_H_

#include <hdf5.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "core/chunks/chunked_array.h"
#include "core/storage/file.h"

namespace sumac::hdf5 {

// Owns an identifier of any kind, or none if it is negative. It must end within a Session.
class Id {
 public:
  explicit Id(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (valid()) H5Idec_ref(id_);
  }

  hid_t operator*() const { return id_; }
  bool valid() const { return id_ >= 0; }

 private:
  hid_t id_;
};

// A thread's turn with the library, on one file.
class Session {
 public:
  // Waits for its turn. Fails if this thread is told to stop meanwhile.
  static absl::StatusOr<Session> Begin(const File& file);

  Id OpenFile() const;

  // Whether all reads so far have succeeded. If not, nothing that the library has said counts.
  absl::Status reads() const;
  // For just after a call that has failed: the read's error, or that `label` is damaged.
  absl::Status Error(std::string_view label) const;

  // The offset, size and skipped codecs of the chunk that starts at `corner` in the dataset at
  // `path`; nothing if it was never written. One that claims over `most` bytes has no offset. The
  // dataset stays open for a while under `key`, which no other dataset ever has.
  absl::StatusOr<std::optional<ChunkPlace>> FindChunk(int64_t key, const std::string& path,
                                                      const hsize_t* corner, int64_t most) const;

 private:
  explicit Session(std::unique_lock<std::mutex> lock) : lock_(std::move(lock)) {}

  std::unique_lock<std::mutex> lock_;
};

}  // namespace sumac::hdf5

#endif  // SUMAC_CORE_FORMATS_HDF5_LIBRARY_H_
