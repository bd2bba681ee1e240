// All that the back end asks of CUDA, for one GPU. Tests put a stand-in here that runs on the host.

#ifndef SUMAC_CORE_CUDA_RUNTIME_H_
#define SUMAC_CORE_CUDA_RUNTIME_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/cuda/kernel_table.h"
#include "core/cuda/launch.h"

namespace sumac::cuda {

// Handles, which mean something only to the Runtime that gave them. A *queue* is a CUDA stream.
using Queue = struct OpaqueQueue*;
using Event = struct OpaqueEvent*;

enum class MemoryKind : uint8_t {
  // On the GPU, from a pool. Allocating and freeing take their turn in a queue, and never wait.
  kScratch,
  // On the GPU.
  kStore,
  // On the host, where the GPU's copies and kernels can reach it.
  kPinned,
};

struct GpuProperties {
  int index = 0;
  std::string name;
  int64_t memory_bytes = 0;
  // Without memory pools, freeing scratch memory waits for all that the GPU has been given.
  bool has_pools = true;
};

// Why something is no longer used. Thread-safe.
class Fault {
 public:
  // Keeps only the first.
  void Set(std::string_view cause);
  // Null until then.
  const std::string* cause() const {
    return set_.load(std::memory_order_acquire) ? &cause_ : nullptr;
  }

 private:
  std::once_flag setting_;
  std::atomic<bool> set_ = false;
  std::string cause_;
};

// Thread-safe. A call that takes a queue only adds work to it. Running out of memory is
// ResourceExhausted and does no harm; any other failure is the GPU's `fault()` from then on.
class Runtime {
 public:
  // The GPUs of one process share `of_all`.
  Runtime(GpuProperties properties, std::shared_ptr<Fault> of_all)
      : properties_(std::move(properties)), of_all_(std::move(of_all)) {}
  virtual ~Runtime() = default;

  const GpuProperties& properties() const { return properties_; }
  // Ok, or the FailedPrecondition that says why this GPU is no longer used.
  absl::Status fault() const;
  // Keeps the first cause, and returns `fault()`.
  absl::Status Fail(std::string_view cause);
  // The same for an error after which CUDA does no more work in this process, on any GPU.
  absl::Status FailAll(std::string_view cause);

  virtual StateKernels KernelsFor(StateKind kind, DType dtype) const = 0;
  virtual Kernel GatherKernel() const = 0;
  virtual SweepKernels KernelsOfSweep() const = 0;

  // Aligned to a chunk. `queue` matters to kScratch only.
  virtual absl::StatusOr<std::byte*> Allocate(MemoryKind kind, int64_t bytes, Queue queue) = 0;
  virtual void Free(MemoryKind kind, std::byte* memory, Queue queue) = 0;
  virtual absl::StatusOr<Queue> CreateQueue() = 0;
  virtual void DestroyQueue(Queue queue) = 0;
  virtual absl::StatusOr<Event> CreateEvent() = 0;
  virtual void DestroyEvent(Event event) = 0;

  // Between pinned memory and the GPU's, either way.
  virtual absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes, Queue queue) = 0;
  virtual absl::Status Clear(std::byte* memory, int64_t bytes, Queue queue) = 0;
  // `launch` points to the kernel's one argument, which is copied.
  virtual absl::Status Launch(Kernel kernel, const Grid& grid, const void* launch, Queue queue) = 0;
  // Makes `event` stand for the work that `queue` has been given so far.
  virtual absl::Status Record(Event event, Queue queue) = 0;
  // Holds back what `queue` is given from now on, until that work is done.
  virtual absl::Status Hold(Queue queue, Event event) = 0;

  // Whether `event` is done, or gets so within about a millisecond.
  virtual absl::StatusOr<bool> Poll(Event event) = 0;
  // These block, and return once the GPU has failed.
  virtual absl::Status Wait(Event event) = 0;
  virtual absl::Status Wait(Queue queue) = 0;
  // From the GPU to any host memory.
  virtual absl::Status Fetch(std::byte* to, const std::byte* from, int64_t bytes) = 0;

 private:
  const GpuProperties properties_;
  Fault own_;
  const std::shared_ptr<Fault> of_all_;
};

// Owns memory of a Runtime. Move-only.
class Memory {
 public:
  Memory() = default;

  // The size is rounded up to whole chunks, which kernels read.
  static absl::StatusOr<Memory> Allocate(Runtime& runtime, MemoryKind kind, int64_t bytes,
                                         Queue queue = nullptr);

  // Makes it scratch memory of at least `bytes`. What it held may be lost.
  absl::Status Grow(Runtime& runtime, int64_t bytes, Queue queue);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ == nullptr ? 0 : size_; }

 private:
  struct Release {
    Runtime* runtime;
    MemoryKind kind;
    Queue queue;

    void operator()(std::byte* data) const { runtime->Free(kind, data, queue); }
  };

  std::unique_ptr<std::byte, Release> data_;
  int64_t size_ = 0;
};

using Runtimes = std::vector<std::unique_ptr<Runtime>>;

// One for each visible GPU; one that cannot be used has its fault. Fails with FailedPrecondition,
// giving the reason, if there is no GPU, no driver, or no CUDA in this build.
absl::StatusOr<Runtimes> FindGpus();

// One of those failures. Versions are CUDA's, such as 12080 for 12.8, and 0 is no driver.
absl::Status OldDriverError(int driver_version, int needed_version);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_RUNTIME_H_
