#include "core/storage/remote_file.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac {
namespace {

constexpr int64_t kPageBytes = 64 << 10;
// Most files have all their headers in this many pages. A read of as many passes the cache by.
constexpr int64_t kHeadPages = 4;
// What a reader that goes through a file in small steps gets at a time, in the end.
constexpr int64_t kMostPagesAhead = 32;
constexpr size_t kCachedPages = 512;

// The pages that were used last, of all remote files. Thread-safe.
class PageCache {
 public:
  using Page = std::shared_ptr<const std::vector<std::byte>>;

  static PageCache& Get() {
    static absl::NoDestructor<PageCache> cache;
    return *cache;
  }

  Page Find(const File& file, int64_t index) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find({file.version(), index});
    if (found == by_key_.end()) return nullptr;
    pages_.splice(pages_.begin(), pages_, found->second);
    return found->second->second;
  }

  // Keeps the pages of `bytes`, which begin with that of `index`, and gives the first.
  Page Add(const File& file, int64_t index, std::span<const std::byte> bytes) {
    Page first;
    for (; !bytes.empty(); ++index) {
      const auto content = bytes.first(std::min<size_t>(bytes.size(), kPageBytes));
      bytes = bytes.subspan(content.size());
      const Page page = std::make_shared<std::vector<std::byte>>(content.begin(), content.end());
      if (first == nullptr) first = page;
      const std::lock_guard lock(mutex_);
      const auto [entry, added] = by_key_.try_emplace({file.version(), index});
      if (added) entry->second = pages_.emplace(pages_.begin(), entry->first, page);
      if (pages_.size() > kCachedPages) {
        by_key_.erase(pages_.back().first);
        pages_.pop_back();
      }
    }
    return first;
  }

 private:
  using Key = std::pair<std::string, int64_t>;
  using Pages = std::list<std::pair<Key, Page>>;

  std::mutex mutex_;
  // The one that was used last is first.
  Pages pages_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, Pages::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
};

// Without a tag, nothing tells of a change within a second. So such an object is new each time.
std::string VersionOf(const std::string& url, const HttpReply& reply) {
  static std::atomic<int64_t> untagged = 0;
  return absl::StrCat(url, " ", reply.object_size, " ", reply.last_modified, " ",
                      reply.etag.empty() ? absl::StrCat(++untagged) : reply.etag);
}

class RemoteFile final : public File {
 public:
  RemoteFile(std::shared_ptr<const HttpClient> client, std::string url, std::string path,
             HttpReply opened)
      : File(std::move(path), opened.object_size, VersionOf(url, opened), !opened.etag.empty()),
        client_(std::move(client)),
        url_(std::move(url)),
        opened_(std::move(opened)) {}

  bool remote() const override { return true; }

  absl::Status ReadOnce(int64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(CheckWithin(offset, out));
    const absl::StatusOr<HttpReply> reply = client_->Get({url_, path(), out, offset, opened_.etag});
    if (!reply.ok() && !absl::IsNotFound(reply.status())) return reply.status();
    const bool same = reply.ok() && reply->object_size == size() && reply->etag == opened_.etag &&
                      reply->last_modified == opened_.last_modified;
    return same ? absl::OkStatus() : ChangedError(path());
  }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    if (std::ssize(out) >= kHeadPages * kPageBytes) return ReadOnce(offset, out);
    ABSL_RETURN_IF_ERROR(CheckWithin(offset, out));
    while (!out.empty()) {
      const int64_t index = offset / kPageBytes;
      PageCache::Page page = PageCache::Get().Find(*this, index);
      if (page == nullptr) {
        ABSL_ASSIGN_OR_RETURN(page, Fetch(index, (offset + std::ssize(out) - 1) / kPageBytes + 1));
      }
      const auto rest = std::span(*page).subspan(offset % kPageBytes);
      const auto taken = rest.first(std::min(rest.size(), out.size()));
      std::ranges::copy(taken, out.begin());
      offset += std::ssize(taken);
      out = out.subspan(taken.size());
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckWithin(int64_t offset, std::span<std::byte> out) const {
    if (offset >= 0 && offset <= size() - std::ssize(out)) return absl::OkStatus();
    return client_->Error(absl::StatusCode::kInvalidArgument, path(),
                          "is cut short (truncated) or damaged");
  }

  // Caches at least the pages [first, end), and gives the first.
  absl::StatusOr<PageCache::Page> Fetch(int64_t first, int64_t end) const {
    thread_local struct {
      const File* file;
      int64_t end;
      int64_t count;
    } last{};
    const bool goes_on = last.file == this && last.end == first;
    const int64_t count =
        std::max(end - first, goes_on ? std::min(2 * last.count, kMostPagesAhead) : 1);
    last = {this, first + count, count};
    ABSL_ASSIGN_OR_RETURN(
        Buffer bytes, Buffer::Allocate(std::min(count * kPageBytes, size() - first * kPageBytes)));
    ABSL_RETURN_IF_ERROR(ReadOnce(first * kPageBytes, bytes.span()));
    return PageCache::Get().Add(*this, first, bytes.span());
  }

  std::shared_ptr<const HttpClient> client_;
  std::string url_;
  HttpReply opened_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const File>> OpenRemoteFile(std::shared_ptr<const HttpClient> client,
                                                           const std::string& url,
                                                           const std::string& path,
                                                           Storage::Head head) {
  const bool wanted = head == Storage::Head::kWanted;
  ABSL_ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(wanted ? kHeadPages * kPageBytes : 1));
  ABSL_ASSIGN_OR_RETURN(const HttpReply reply, client->Get({url, path, bytes.span(), 0}));
  auto file = std::make_shared<const RemoteFile>(std::move(client), url, path, reply);
  if (wanted)
    PageCache::Get().Add(*file, 0, bytes.span().first(std::min(reply.size, reply.object_size)));
  return file;
}

}  // namespace sumac
