// Bytes by path: in a folder, in an object store, on a web server or in an archive.

#ifndef SUMAC_CORE_STORAGE_STORAGE_H_
#define SUMAC_CORE_STORAGE_STORAGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace sumac {

struct FolderEntry {
  // A link may be either of the others.
  enum Kind : uint8_t { kFile, kFolder, kLink };

  std::string name;
  Kind kind = kFile;
};

// Thread-safe. Every call may block. NotFound always means that nothing has that path, and never
// that it could not be read.
class Storage {
 public:
  virtual ~Storage() = default;

  // Whether the first bytes are about to be read. A remote storage then fetches them at once.
  enum class Head : uint8_t { kWanted, kNotWanted };
  absl::StatusOr<std::shared_ptr<const File>> OpenFile(const std::string& path,
                                                       Head head = Head::kWanted) const {
    return Open(path, head);
  }

  // Reads a whole file into the start of `room`, and gives its size. Fails with InvalidArgument if
  // it is larger.
  virtual absl::StatusOr<int64_t> ReadAll(const std::string& path, std::span<std::byte> room) const;

  // Up to `most` entries of a folder, in any order, without those whose names begin with a dot.
  virtual absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                        size_t most) const = 0;

  // As File's.
  virtual bool remote() const { return false; }

 private:
  virtual absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                           Head head) const = 0;
};

// Any path of this machine.
std::shared_ptr<const Storage> LocalStorage();

// As Storage::List, for a folder of this machine that is open. Messages call it `path`.
absl::StatusOr<std::vector<FolderEntry>> ListFolder(Descriptor folder, const std::string& path,
                                                    size_t most);

// "folder/name", or just one of them if the other is empty.
std::string JoinPath(std::string_view folder, std::string_view name);

// The error of ReadAll.
absl::Status TooLargeError(std::string_view path, size_t most);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_STORAGE_H_
