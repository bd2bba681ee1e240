// A file of the shared-memory folder, open and mapped.

#ifndef SUMAC_SERVER_SHARED_REGION_H_
#define SUMAC_SERVER_SHARED_REGION_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/storage/file.h"
#include "core/storage/mapping.h"

namespace sumac::server {

// Thread-safe. Its owner may change, cut or delete it at any moment, so whoever has used its bytes
// calls CheckIntact before trusting the outcome.
class Region {
 public:
  // A mapping takes addresses, of which a process has 128 TiB.
  static constexpr int64_t kMostBytes = int64_t{16} << 40;

  // Opens an entry of `folder`. Fails with NotFound, or with PermissionDenied for a link.
  static absl::StatusOr<std::shared_ptr<const Region>> Open(const Descriptor& folder,
                                                            const std::string& name, bool writable);

  const std::string& name() const { return name_; }
  int64_t size() const { return info_.st_size; }
  bool writable() const { return writable_; }
  // Null if it is empty.
  std::byte* data() const { return mapping_ == nullptr ? nullptr : mapping_->data(); }

  // Whether `info`, of a name in the folder, describes this very file as it was opened.
  bool Matches(const struct stat& info) const;

  // Fails with InvalidArgument, naming `field`, unless it has those bytes.
  absl::Status CheckRange(std::string_view field, int64_t offset, int64_t size) const;
  // Fails with FailedPrecondition if it has been deleted, or has lost any byte before `end`.
  absl::Status CheckIntact(int64_t end) const;
  // Gives those bytes their pages. False if the folder is full.
  [[nodiscard]] bool Allocate(int64_t offset, int64_t size) const;

 private:
  Region(Descriptor file, std::string name, const struct stat& info, bool writable,
         std::shared_ptr<const Mapping> mapping);

  bool lost() const { return mapping_ != nullptr && mapping_->lost(); }

  Descriptor file_;
  std::string name_;
  struct stat info_;
  bool writable_;
  std::shared_ptr<const Mapping> mapping_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_REGION_H_
