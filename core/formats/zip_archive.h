// The directory of a zip archive.

#ifndef SUMAC_CORE_FORMATS_ZIP_ARCHIVE_H_
#define SUMAC_CORE_FORMATS_ZIP_ARCHIVE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "core/formats/zip_member.h"
#include "core/storage/file.h"

namespace sumac {

// Its const methods are thread-safe.
class ZipArchive {
 public:
  // Fails with InvalidArgument if the directory is damaged or too large.
  static absl::StatusOr<std::unique_ptr<ZipArchive>> Open(std::shared_ptr<const File> file);
  ~ZipArchive();

  const std::shared_ptr<const File>& file() const { return file_; }
  size_t size() const { return size_; }
  int64_t memory_bytes() const { return memory_bytes_; }

  std::string_view NameOf(size_t index);
  // Whether the file has no other bytes before or after it.
  bool FillsFile();

  // Messages call the member `label`.
  absl::StatusOr<ZipMember> Locate(size_t index, const std::string& label) const;

 private:
  class Reader;

  explicit ZipArchive(std::shared_ptr<const File> file);

  std::shared_ptr<const File> file_;
  size_t size_ = 0;
  int64_t memory_bytes_ = 0;
  mutable std::mutex mutex_;
  std::unique_ptr<Reader> reader_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ZIP_ARCHIVE_H_
