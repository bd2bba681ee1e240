// A stand-in for a GPU, which runs the real kernel bodies on the host.
//
// It does queued work as late as the rules allow, so that a missing wait gives a wrong answer, and
// it takes each block of memory from the heap at its exact size, so that AddressSanitizer sees any
// access outside of one.

#ifndef SUMAC_TESTS_CORE_CUDA_HOST_RUNTIME_H_
#define SUMAC_TESTS_CORE_CUDA_HOST_RUNTIME_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "core/cuda/runtime.h"

namespace sumac::cuda {

// What a Kernel of the stand-in points to.
struct HostKernel {
  size_t launch_bytes;
  uint32_t most_threads;
  // `backwards` reverses the order of blocks, and of the threads in each phase.
  void (*run)(const void* launch, const Grid& grid, bool backwards);
};

struct HostEntry;

class HostRuntime final : public Runtime {
 public:
  explicit HostRuntime(int index = 0, int64_t memory_bytes = int64_t{8} << 30,
                       std::shared_ptr<Fault> of_all = std::make_shared<Fault>());
  // Fails the test if anything was not given back.
  ~HostRuntime() override;

  // Lets `calls` more calls pass. The next fails, and so do all later ones; queued work is lost.
  void FailAfter(int64_t calls);
  // Lets `allocations` more succeed, and has no memory for the one after.
  void RunOutAfter(int64_t allocations);
  // Whether the failure that was asked for has come.
  bool struck() const;
  // From now on, flips a bit of whatever is copied to the GPU.
  void Corrupt();
  // Called before each call, with no lock held.
  void OnCall(std::function<void()> hook);

  // From now on no work is done as soon as it is polled for.
  void BeSlow();

  int64_t launches() const;
  int64_t copies() const;
  int64_t allocations() const;
  // Whether the GPU can reach that host memory.
  bool IsPinned(const std::byte* memory) const;
  // Of the GPU's memory.
  int64_t used_bytes() const;

  StateKernels KernelsFor(StateKind kind, DType dtype) const override;
  Kernel GatherKernel() const override;
  SweepKernels KernelsOfSweep() const override;
  absl::StatusOr<std::byte*> Allocate(MemoryKind kind, int64_t bytes, Queue queue) override;
  void Free(MemoryKind kind, std::byte* memory, Queue queue) override;
  absl::StatusOr<Queue> CreateQueue() override;
  void DestroyQueue(Queue queue) override;
  absl::StatusOr<Event> CreateEvent() override;
  void DestroyEvent(Event event) override;
  absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes, Queue queue) override;
  absl::Status Clear(std::byte* memory, int64_t bytes, Queue queue) override;
  absl::Status Launch(Kernel kernel, const Grid& grid, const void* launch, Queue queue) override;
  absl::Status Record(Event event, Queue queue) override;
  absl::Status Hold(Queue queue, Event event) override;
  absl::StatusOr<bool> Poll(Event event) override;
  absl::Status Wait(Event event) override;
  absl::Status Wait(Queue queue) override;
  absl::Status Fetch(std::byte* to, const std::byte* from, int64_t bytes) override;

 private:
  struct Work {
    std::deque<std::function<void()>> waiting;
    size_t done = 0;

    size_t given() const { return done + waiting.size(); }
    void RunUntil(size_t count);
  };
  struct Mark {
    Work* work = nullptr;
    size_t count = 0;
  };

  // Counts a call, and locks. Fails if the GPU has.
  absl::StatusOr<std::unique_lock<std::mutex>> Enter();
  absl::Status Enqueue(Queue queue, std::function<void()> step);

  mutable std::mutex mutex_;
  std::function<void()> hook_;
  int64_t calls_left_ = -1;
  int64_t allocations_left_ = -1;
  bool struck_ = false;
  bool dead_ = false;
  bool corrupt_ = false;
  bool slow_ = false;
  int64_t launches_ = 0;
  int64_t copies_ = 0;
  int64_t allocations_ = 0;
  int64_t handles_ = 0;
  int64_t used_bytes_ = 0;
  // The bytes that each takes of the GPU's memory.
  std::map<const std::byte*, int64_t> blocks_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_TESTS_CORE_CUDA_HOST_RUNTIME_H_
