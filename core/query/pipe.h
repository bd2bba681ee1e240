// Lets the pieces of a stream be read as a sequential source, by a thread that may wait for them.

#ifndef SUMAC_CORE_QUERY_PIPE_H_
#define SUMAC_CORE_QUERY_PIPE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "core/backend/job.h"
#include "core/tensor/source.h"

namespace sumac {

// Thread-safe. Each byte can be read once, and none may be passed over.
class Pipe final : public Source {
 public:
  // `folded` is called once the piece has been read, or with the pipe's failure.
  void Push(absl::Cord piece, Stream::Folded folded);
  // Fails what is waiting, and all that follows. The first cause stays.
  void Fail(const absl::Status& cause);

  // Also gives up when its thread's StopScope says so.
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool sequential() const override { return true; }
  bool may_block() const override { return true; }

 private:
  struct Waiting {
    absl::Cord bytes;
    Stream::Folded folded;
  };

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable std::deque<Waiting> pieces_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_PIPE_H_
