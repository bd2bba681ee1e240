#include "core/tensor/buffer.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac {
namespace {

constexpr int64_t kPage = 4096;
constexpr size_t kCacheLine = 64;
// From here up, a buffer holds at least one whole huge page wherever it starts.
constexpr int64_t kHugePageWorthy = 4 << 20;

// glibc hands blocks from this size up back to the system, whatever it is told.
constexpr int64_t kLargeBytes = 32 << 20;

int64_t BlockSize(void* block) { return static_cast<int64_t>(malloc_usable_size(block)); }

// Large blocks that were freed, the latest last.
class Spares {
 public:
  static Spares& Get() {
    static absl::NoDestructor<Spares> spares;
    return *spares;
  }

  void SetLimit(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
    Trim(limit_);
  }

  void Clear() {
    const std::lock_guard lock(mutex_);
    Trim(0);
  }

  // A block that is little larger than `size`. Failing that, frees as much as a new one will take.
  void* Take(int64_t size) {
    const std::lock_guard lock(mutex_);
    const auto fitting = std::ranges::find_if(blocks_, [size](void* block) {
      return size <= BlockSize(block) && BlockSize(block) - size <= size / 16;
    });
    if (fitting == blocks_.end()) {
      Trim(held_ - size);
      return nullptr;
    }
    void* const block = *fitting;
    held_ -= BlockSize(block);
    blocks_.erase(fitting);
    return block;
  }

  bool Keep(void* block) {
    const std::lock_guard lock(mutex_);
    if (BlockSize(block) > limit_) return false;
    Trim(limit_ - BlockSize(block));
    blocks_.push_back(block);
    held_ += BlockSize(block);
    return true;
  }

 private:
  void Trim(int64_t most) {
    while (held_ > most && !blocks_.empty()) {
      held_ -= BlockSize(blocks_.front());
      std::free(blocks_.front());
      blocks_.pop_front();
    }
  }

  std::mutex mutex_;
  std::deque<void*> blocks_ ABSL_GUARDED_BY(mutex_);
  int64_t held_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t limit_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

void Buffer::Free::operator()(std::byte* data) const {
  if (lender != nullptr) return;
  if (BlockSize(data) < kLargeBytes || !Spares::Get().Keep(data)) std::free(data);
}

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size) {
  void* data = size >= kLargeBytes ? Spares::Get().Take(size) : nullptr;
  const size_t alignment = size < kPage ? alignof(std::max_align_t) : kCacheLine;
  if (size < 0 ||
      (data == nullptr && posix_memalign(&data, alignment, std::max<int64_t>(size, 1)) != 0)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the system has no memory for a buffer of ", size, " bytes"));
  }
  Buffer buffer;
  buffer.data_.reset(static_cast<std::byte*>(data));
  buffer.size_ = size;
  if (size >= kHugePageWorthy) {
    const auto to_page = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kPage);
    madvise(buffer.data() + to_page, (size - to_page) / kPage * kPage, MADV_HUGEPAGE);
  }
  return buffer;
}

absl::StatusOr<Buffer> Buffer::CopyOf(std::span<const std::byte> bytes) {
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Allocate(std::ssize(bytes)));
  std::ranges::copy(bytes, buffer.data());
  return buffer;
}

Buffer Buffer::Borrow(std::span<std::byte> bytes, std::shared_ptr<const void> lender) {
  Buffer buffer;
  buffer.data_ = {bytes.data(), Free{std::move(lender)}};
  buffer.size_ = std::ssize(bytes);
  return buffer;
}

void KeepFreedMemory(int64_t bytes) {
  Spares::Get().SetLimit(bytes);
#ifdef __GLIBC__
  // Spares serve the buffers that are larger than this.
  const int limit = static_cast<int>(std::min<int64_t>(bytes, 256 << 20));
  mallopt(M_TRIM_THRESHOLD, limit);
  // Older versions of glibc refuse a threshold over 32 MiB.
  if (mallopt(M_MMAP_THRESHOLD, limit) == 0) mallopt(M_MMAP_THRESHOLD, 32 << 20);
#endif
}

void ReturnFreedMemory() {
  Spares::Get().Clear();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace sumac
