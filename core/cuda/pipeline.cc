#include "core/cuda/pipeline.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"

namespace sumac::cuda {

absl::StatusOr<std::unique_ptr<Pipeline>> Pipeline::Create(Runtime& runtime, const Tuning& tuning,
                                                           const Stagers& stagers) {
  auto pipeline = absl::WrapUnique(new Pipeline(runtime, tuning, stagers));
  ABSL_RETURN_IF_ERROR(pipeline->Start());
  return pipeline;
}

absl::Status Pipeline::Start() {
  ABSL_ASSIGN_OR_RETURN(uploads_, runtime_.CreateQueue());
  ABSL_ASSIGN_OR_RETURN(compute_, runtime_.CreateQueue());
  ABSL_ASSIGN_OR_RETURN(event_, runtime_.CreateEvent());
  slots_.resize(tuning_.slots);
  for (Slot& slot : slots_) {
    ABSL_ASSIGN_OR_RETURN(slot.pinned,
                          Memory::Allocate(runtime_, MemoryKind::kPinned, tuning_.slot_bytes));
    ABSL_ASSIGN_OR_RETURN(slot.event, runtime_.CreateEvent());
  }
  thread_ = std::thread(&Pipeline::Run, this);
  return absl::OkStatus();
}

Pipeline::~Pipeline() {
  if (thread_.joinable()) {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    posted_.notify_one();
    thread_.join();
    Settle().IgnoreError();
  }
  for (const Slot& slot : slots_) {
    if (slot.event != nullptr) runtime_.DestroyEvent(slot.event);
  }
  if (event_ != nullptr) runtime_.DestroyEvent(event_);
  if (compute_ != nullptr) runtime_.DestroyQueue(compute_);
  if (uploads_ != nullptr) runtime_.DestroyQueue(uploads_);
}

void Pipeline::Post(Task task) {
  load_.fetch_add(1, std::memory_order_relaxed);
  // Notifies under the lock: the task may be the last thing that the pipeline's owner waits for.
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

bool Pipeline::RunHere(absl::FunctionRef<void()> task) {
  std::unique_lock lock(mutex_);
  if (running_ || !tasks_.empty()) return false;
  load_.fetch_add(1, std::memory_order_relaxed);
  RunTask(lock, task);
  if (closing_ || !tasks_.empty()) posted_.notify_one();
  return true;
}

void Pipeline::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [&] { return !running_ && (closing_ || !tasks_.empty()); });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    RunTask(lock, [&] { std::exchange(task, nullptr)(); });
  }
}

void Pipeline::RunTask(std::unique_lock<std::mutex>& lock, absl::FunctionRef<void()> task) {
  running_ = true;
  lock.unlock();
  task();
  lock.lock();
  running_ = false;
  load_.fetch_sub(1, std::memory_order_relaxed);
}

absl::Status Pipeline::MayGoOn(const StopSignal* stop) const {
  if (stop != nullptr) {
    ABSL_RETURN_IF_ERROR(stop->Check());
  }
  return runtime_.fault();
}

absl::Status Pipeline::Order(Queue first, Queue then) {
  ABSL_RETURN_IF_ERROR(runtime_.Record(event_, first));
  return runtime_.Hold(then, event_);
}

absl::Status Pipeline::Empty(Slot& slot) {
  if (!slot.busy) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(runtime_.Wait(slot.event));
  slot.busy = false;
  const std::span<std::byte> to = std::exchange(slot.destination, {});
  std::copy_n(slot.pinned.data(), to.size(), to.begin());
  return absl::OkStatus();
}

absl::StatusOr<Pipeline::Slot*> Pipeline::NextSlot() {
  Slot& slot = slots_[next_slot_];
  ABSL_RETURN_IF_ERROR(Empty(slot));
  next_slot_ = (next_slot_ + 1) % slots_.size();
  return &slot;
}

absl::Status Pipeline::Upload(std::byte* to, int64_t bytes, Fill fill) {
  for (int64_t done = 0; done < bytes; done += tuning_.slot_bytes) {
    const int64_t size = std::min(bytes - done, tuning_.slot_bytes);
    ABSL_ASSIGN_OR_RETURN(Slot* const slot, NextSlot());
    ABSL_RETURN_IF_ERROR(fill({slot->pinned.data(), static_cast<size_t>(size)}));
    ABSL_RETURN_IF_ERROR(runtime_.Copy(to + done, slot->pinned.data(), size, uploads_));
    ABSL_RETURN_IF_ERROR(runtime_.Record(slot->event, uploads_));
    slot->busy = true;
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Upload(std::byte* to, int64_t bytes, const Source& source) {
  int64_t offset = 0;
  return Upload(to, bytes, [&](std::span<std::byte> out) {
    return Read(source, std::exchange(offset, offset + std::ssize(out)), out);
  });
}

absl::Status Pipeline::Download(const std::byte* from, std::span<std::byte> to) {
  for (int64_t done = 0; done < std::ssize(to); done += tuning_.slot_bytes) {
    const int64_t size = std::min(std::ssize(to) - done, tuning_.slot_bytes);
    const auto copy = [&](std::byte* slot) {
      return runtime_.Copy(slot, from + done, size, compute_);
    };
    ABSL_RETURN_IF_ERROR(Receive(copy, to.subspan(done, size)));
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Receive(absl::FunctionRef<absl::Status(std::byte*)> launch,
                               std::span<std::byte> to) {
  ABSL_ASSIGN_OR_RETURN(Slot* const slot, NextSlot());
  // Some kernels may have been queued even if this fails.
  const absl::Status launched = launch(slot->pinned.data());
  ABSL_RETURN_IF_ERROR(runtime_.Record(slot->event, compute_));
  slot->busy = true;
  slot->destination = to;
  return launched;
}

bool Pipeline::EndsSoon() {
  return !runtime_.Record(event_, compute_).ok() || runtime_.Poll(event_).value_or(true);
}

absl::Status Pipeline::Settle() {
  // An event lets the thread sleep, where waiting for a queue would spin however long it took.
  absl::Status status = ComputeAfterUploads();
  if (status.ok()) status = runtime_.Record(event_, compute_);
  if (status.ok()) status = runtime_.Wait(event_);
  for (Slot& slot : slots_) {
    if (status.ok()) status = Empty(slot);
  }
  if (status.ok()) return runtime_.fault();

  runtime_.Wait(uploads_).IgnoreError();
  runtime_.Wait(compute_).IgnoreError();
  for (Slot& slot : slots_) {
    slot.busy = false;
    slot.destination = {};
  }
  // Other jobs' downloads are lost too, so they must not succeed.
  return runtime_.Fail(status.message());
}

}  // namespace sumac::cuda
