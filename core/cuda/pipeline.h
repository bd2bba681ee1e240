// A host thread that feeds a GPU: its tasks, its two queues, and its ring of pinned memory.

#ifndef SUMAC_CORE_CUDA_PIPELINE_H_
#define SUMAC_CORE_CUDA_PIPELINE_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/cuda/runtime.h"
#include "core/cuda/stagers.h"
#include "core/cuda/tuning.h"

namespace sumac::cuda {

class Pipeline {
 public:
  // Writes the next bytes to be uploaded.
  using Fill = absl::FunctionRef<absl::Status(std::span<std::byte>)>;
  using Task = absl::AnyInvocable<void() &&>;

  // Borrows its arguments.
  static absl::StatusOr<std::unique_ptr<Pipeline>> Create(Runtime& runtime, const Tuning& tuning,
                                                          const Stagers& stagers);
  // Runs the tasks that are left, and those that they post.
  ~Pipeline();

  // Thread-safe. Tasks run in the order that they came.
  void Post(Task task);
  // Runs `task` on the calling thread, if no other waits or runs. Gives whether it did.
  // Thread-safe.
  bool RunHere(absl::FunctionRef<void()> task);
  // The tasks that wait or run. Thread-safe.
  int64_t load() const { return load_.load(std::memory_order_relaxed); }

  Runtime& runtime() const { return runtime_; }
  const Tuning& tuning() const { return tuning_; }
  // For kernels, downloads and scratch memory. Uploads have a queue of their own, to overlap these.
  Queue compute() const { return compute_; }

  // The rest is for tasks only.

  // Ok unless `stop`, which may be null, says otherwise or the GPU is down.
  absl::Status MayGoOn(const StopSignal* stop) const;

  // Reads into a slot, with the stagers' help.
  absl::Status Read(const Source& source, int64_t offset, std::span<std::byte> out) const {
    return stagers_.Read(source, offset, out, tuning_.piece_bytes);
  }
  // Stages `bytes` and starts to copy them. Waits only for a slot of the ring.
  absl::Status Upload(std::byte* to, int64_t bytes, Fill fill);
  absl::Status Upload(std::byte* to, int64_t bytes, const Source& source);
  // Follows the kernels so far. `to` is written by later calls, at the latest by Settle.
  absl::Status Download(const std::byte* from, std::span<std::byte> to);
  // The same without a copy by the GPU: `launch` queues kernels that write into the slot that it is
  // given. `to` fits in a slot.
  absl::Status Receive(absl::FunctionRef<absl::Status(std::byte*)> launch, std::span<std::byte> to);
  // Make the later work of one queue wait for the earlier work of the other.
  absl::Status ComputeAfterUploads() { return Order(uploads_, compute_); }
  absl::Status UploadAfterCompute() { return Order(compute_, uploads_); }
  // Whether the kernels and downloads so far end, or fail, within about a millisecond.
  bool EndsSoon();
  // Waits for all work. Even if it fails, nothing that was given to the pipeline is touched again.
  absl::Status Settle();

 private:
  struct Slot {
    Memory pinned;
    Event event = nullptr;
    bool busy = false;
    // Where its bytes go, if it holds a download.
    std::span<std::byte> destination;
  };

  Pipeline(Runtime& runtime, const Tuning& tuning, const Stagers& stagers)
      : runtime_(runtime), tuning_(tuning), stagers_(stagers) {}

  absl::Status Start();
  void Run();
  // Lets go of `lock` while `task` runs.
  void RunTask(std::unique_lock<std::mutex>& lock, absl::FunctionRef<void()> task);
  absl::Status Order(Queue first, Queue then);
  absl::Status Empty(Slot& slot);
  absl::StatusOr<Slot*> NextSlot();

  Runtime& runtime_;
  const Tuning& tuning_;
  const Stagers& stagers_;
  Queue uploads_ = nullptr;
  Queue compute_ = nullptr;
  Event event_ = nullptr;
  std::vector<Slot> slots_;
  size_t next_slot_ = 0;

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<int64_t> load_ = 0;
  std::thread thread_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_PIPELINE_H_
