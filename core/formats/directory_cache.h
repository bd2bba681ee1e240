// Keeps the directories of the files that were used last, and with them those files open.

#ifndef SUMAC_CORE_FORMATS_DIRECTORY_CACHE_H_
#define SUMAC_CORE_FORMATS_DIRECTORY_CACHE_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/base/thread_annotations.h"
#include "core/formats/directory.h"
#include "core/storage/file.h"

namespace sumac {

// Never stale: a caller opens the file first, and gets only a directory of that very version of it.
// Thread-safe.
class DirectoryCache {
 public:
  // Room for the largest .safetensors header that is allowed.
  static constexpr int64_t kMostBytes = 64 << 20;
  static constexpr size_t kMostFiles = 256;
  // An open file keeps its room on the disk even if it is deleted.
  static constexpr std::chrono::seconds kIdleTime{10};

  std::optional<Directory> Find(const File& file);

  // Drops those that were used longest ago, to make room. Keeps nothing of a file that is not
  // settled.
  void Add(const File& file, Directory directory);

  // Drops those that nobody has asked for in the kIdleTime before `now`.
  void Expire(std::chrono::steady_clock::time_point now);

  int64_t bytes() const;

 private:
  struct Entry {
    std::string path;
    std::string version;
    Directory directory;
    int64_t bytes;
    std::chrono::steady_clock::time_point used_at;
  };
  using Entries = std::list<Entry>;

  // Closing and unmapping take long, so `dropped` is destroyed after the lock is released.
  void Drop(Entries::iterator entry, Entries& dropped);

  // Guards the rest.
  mutable std::mutex mutex_;
  // The one that was used last is first.
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string_view, Entries::iterator> by_path_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_DIRECTORY_CACHE_H_
