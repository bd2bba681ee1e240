#include "tests/core/cuda/host_runtime.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "gtest/gtest.h"

namespace sumac::cuda {
namespace {

// What CUDA allows a block without being asked for more.
constexpr uint32_t kMaxSharedBytes = 48 << 10;
// Memory that nothing has written reads as this: NaN in the floats, and no zero.
constexpr int kPoison = 0xff;

}  // namespace

HostRuntime::HostRuntime(int index, int64_t memory_bytes, std::shared_ptr<Fault> of_all)
    : Runtime({index, "host stand-in", memory_bytes}, std::move(of_all)) {}

HostRuntime::~HostRuntime() {
  EXPECT_EQ(handles_, 0) << "queues or events were not destroyed";
  EXPECT_TRUE(blocks_.empty()) << "memory was not freed";
}

void HostRuntime::FailAfter(int64_t calls) {
  const std::scoped_lock lock(mutex_);
  calls_left_ = calls;
}

void HostRuntime::RunOutAfter(int64_t allocations) {
  const std::scoped_lock lock(mutex_);
  allocations_left_ = allocations;
}

bool HostRuntime::struck() const {
  const std::scoped_lock lock(mutex_);
  return struck_;
}

void HostRuntime::Corrupt() {
  const std::scoped_lock lock(mutex_);
  corrupt_ = true;
}

void HostRuntime::OnCall(std::function<void()> hook) {
  const std::scoped_lock lock(mutex_);
  hook_ = std::move(hook);
}

void HostRuntime::BeSlow() {
  const std::scoped_lock lock(mutex_);
  slow_ = true;
}

int64_t HostRuntime::copies() const {
  const std::scoped_lock lock(mutex_);
  return copies_;
}

int64_t HostRuntime::allocations() const {
  const std::scoped_lock lock(mutex_);
  return allocations_;
}

bool HostRuntime::IsPinned(const std::byte* memory) const {
  const std::scoped_lock lock(mutex_);
  return blocks_.contains(memory) && blocks_.at(memory) == 0;
}

int64_t HostRuntime::launches() const {
  const std::scoped_lock lock(mutex_);
  return launches_;
}

int64_t HostRuntime::used_bytes() const {
  const std::scoped_lock lock(mutex_);
  return used_bytes_;
}

void HostRuntime::Work::RunUntil(size_t count) {
  for (; done < count; ++done) {
    waiting.front()();
    waiting.pop_front();
  }
}

absl::StatusOr<std::unique_lock<std::mutex>> HostRuntime::Enter() {
  std::unique_lock lock(mutex_);
  if (const std::function<void()> hook = hook_) {
    lock.unlock();
    hook();
    lock.lock();
  }
  if (calls_left_-- == 0) struck_ = dead_ = true;
  if (dead_) return Fail("an injected failure");
  return lock;
}

absl::Status HostRuntime::Enqueue(Queue queue, std::function<void()> step) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  reinterpret_cast<Work*>(queue)->waiting.emplace_back([this, step = std::move(step)] {
    if (!dead_) step();
  });
  return absl::OkStatus();
}

StateKernels HostRuntime::KernelsFor(StateKind kind, DType dtype) const {
  return KernelTable<HostEntry>::Find(kind, dtype);
}

Kernel HostRuntime::GatherKernel() const { return KernelTable<HostEntry>::Gather(); }

SweepKernels HostRuntime::KernelsOfSweep() const { return KernelTable<HostEntry>::Sweep(); }

absl::StatusOr<std::byte*> HostRuntime::Allocate(MemoryKind kind, int64_t bytes, Queue /*queue*/) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  const int64_t on_gpu = kind == MemoryKind::kPinned ? 0 : bytes;
  const bool injected = allocations_left_-- == 0;
  struck_ |= injected;
  if (injected || used_bytes_ + on_gpu > properties().memory_bytes) {
    return absl::ResourceExhaustedError("the stand-in ran out of memory");
  }
  auto* const memory = static_cast<std::byte*>(std::aligned_alloc(kChunk, bytes));
  std::memset(memory, kPoison, bytes);
  blocks_[memory] = on_gpu;
  used_bytes_ += on_gpu;
  ++allocations_;
  return memory;
}

void HostRuntime::Free(MemoryKind kind, std::byte* memory, Queue queue) {
  Enter().IgnoreError();
  const std::scoped_lock lock(mutex_);
  used_bytes_ -= blocks_.extract(memory).mapped();
  if (kind != MemoryKind::kScratch) return std::free(memory);
  reinterpret_cast<Work*>(queue)->waiting.emplace_back([memory] { std::free(memory); });
}

absl::StatusOr<Queue> HostRuntime::CreateQueue() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  ++handles_;
  return reinterpret_cast<Queue>(new Work());
}

void HostRuntime::DestroyQueue(Queue queue) {
  const std::scoped_lock lock(mutex_);
  const std::unique_ptr<Work> work(reinterpret_cast<Work*>(queue));
  work->RunUntil(work->given());
  --handles_;
}

absl::StatusOr<Event> HostRuntime::CreateEvent() {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  ++handles_;
  return reinterpret_cast<Event>(new Mark());
}

void HostRuntime::DestroyEvent(Event event) {
  const std::scoped_lock lock(mutex_);
  delete reinterpret_cast<Mark*>(event);
  --handles_;
}

absl::Status HostRuntime::Copy(std::byte* to, const std::byte* from, int64_t bytes, Queue queue) {
  return Enqueue(queue, [=, this] {
    std::memcpy(to, from, bytes);
    ++copies_;
    if (corrupt_ && std::prev(blocks_.upper_bound(to))->second != 0)
      to[bytes - 1] ^= std::byte{0x40};
  });
}

absl::Status HostRuntime::Clear(std::byte* memory, int64_t bytes, Queue queue) {
  return Enqueue(queue, [=] { std::memset(memory, 0, bytes); });
}

absl::Status HostRuntime::Launch(Kernel kernel, const Grid& grid, const void* launch, Queue queue) {
  const auto& host = *static_cast<const HostKernel*>(kernel);
  if (grid.blocks == 0 || grid.blocks > INT32_MAX || grid.threads > host.most_threads ||
      grid.shared_bytes > kMaxSharedBytes) {
    return Fail("a launch that CUDA would refuse");
  }
  std::vector<uint64_t> argument(host.launch_bytes / sizeof(uint64_t));
  std::memcpy(argument.data(), launch, host.launch_bytes);
  // Taking turns makes a race between threads show as different bits from run to run.
  return Enqueue(queue, [=, this] { host.run(argument.data(), grid, ++launches_ % 3 == 0); });
}

absl::Status HostRuntime::Record(Event event, Queue queue) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  auto* const work = reinterpret_cast<Work*>(queue);
  *reinterpret_cast<Mark*>(event) = {work, work->given()};
  return absl::OkStatus();
}

absl::Status HostRuntime::Hold(Queue queue, Event event) {
  return Enqueue(queue,
                 [mark = *reinterpret_cast<Mark*>(event)] { mark.work->RunUntil(mark.count); });
}

absl::StatusOr<bool> HostRuntime::Poll(Event event) {
  if (const std::scoped_lock lock(mutex_); slow_) return false;
  ABSL_RETURN_IF_ERROR(Wait(event));
  return true;
}

absl::Status HostRuntime::Wait(Event event) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  const auto [work, count] = *reinterpret_cast<Mark*>(event);
  work->RunUntil(count);
  return absl::OkStatus();
}

absl::Status HostRuntime::Wait(Queue queue) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  auto* const work = reinterpret_cast<Work*>(queue);
  work->RunUntil(work->given());
  return absl::OkStatus();
}

absl::Status HostRuntime::Fetch(std::byte* to, const std::byte* from, int64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(const auto lock, Enter());
  std::copy_n(from, bytes, to);
  return absl::OkStatus();
}

}  // namespace sumac::cuda
