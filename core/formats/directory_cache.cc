#include "core/formats/directory_cache.h"

#include <iterator>
#include <utility>

namespace sumac {

std::optional<Directory> DirectoryCache::Find(const File& file) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  const auto found = by_path_.find(file.path());
  if (found == by_path_.end()) return std::nullopt;
  const Entries::iterator entry = found->second;
  if (entry->version != file.version()) {
    Drop(entry, dropped);
    return std::nullopt;
  }
  entry->used_at = std::chrono::steady_clock::now();
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->directory;
}

void DirectoryCache::Add(const File& file, Directory directory) {
  const int64_t bytes = directory.memory_bytes();
  if (!file.settled() || bytes > kMostBytes) return;
  Entries dropped;
  const std::lock_guard lock(mutex_);
  if (const auto old = by_path_.find(file.path()); old != by_path_.end())
    Drop(old->second, dropped);
  while (bytes_ + bytes > kMostBytes || entries_.size() >= kMostFiles) {
    Drop(std::prev(entries_.end()), dropped);
  }
  entries_.push_front(
      {file.path(), file.version(), std::move(directory), bytes, std::chrono::steady_clock::now()});
  by_path_.emplace(entries_.front().path, entries_.begin());
  bytes_ += bytes;
}

void DirectoryCache::Expire(std::chrono::steady_clock::time_point now) {
  Entries dropped;
  const std::lock_guard lock(mutex_);
  while (!entries_.empty() && now - entries_.back().used_at >= kIdleTime) {
    Drop(std::prev(entries_.end()), dropped);
  }
}

int64_t DirectoryCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void DirectoryCache::Drop(Entries::iterator entry, Entries& dropped) {
  by_path_.erase(entry->path);
  bytes_ -= entry->bytes;
  dropped.splice(dropped.end(), entries_, entry);
}

}  // namespace sumac
