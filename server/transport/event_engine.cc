#include "server/transport/event_engine.h"

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "grpc/event_engine/event_engine.h"
#include "server/transport/endpoints.h"

namespace sumac::server {
namespace {

using ee::EventEngine;
using Task = absl::AnyInvocable<void()>;

std::atomic<int64_t> open_connections = 0;

// Tasks in the order of their arrival, for the threads of an engine. Thread-safe.
//
// While any task waits, one further thread has been called for and has not yet come. So a long task
// holds up no other, and yet threads that are busy anyway are not woken for each task.
class TaskQueue : public std::enable_shared_from_this<TaskQueue> {
 public:
  explicit TaskQueue(std::shared_ptr<EventEngine> threads) : threads_(std::move(threads)) {}

  void Add(Task task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    CallThread(std::move(lock));
  }

  bool empty() const {
    const std::lock_guard lock(mutex_);
    return tasks_.empty();
  }

 private:
  void CallThread(std::unique_lock<std::mutex> lock) {
    if (tasks_.empty() || std::exchange(called_, true)) return;
    lock.unlock();
    threads_->Run([self = shared_from_this()] { self->Serve(); });
  }

  void Serve() {
    for (bool first = true;; first = false) {
      std::unique_lock lock(mutex_);
      if (first) called_ = false;
      if (tasks_.empty()) return;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      CallThread(std::move(lock));
      task();
    }
  }

  const std::shared_ptr<EventEngine> threads_;
  mutable std::mutex mutex_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool called_ ABSL_GUARDED_BY(mutex_) = false;
};

// A connection whose bytes leave at once, but which says so only after the tasks that are waiting.
// gRPC has one write under way at a time, and so gathers those tasks' replies for the next.
class GatheringEndpoint final : public EndpointWrapper {
 public:
  GatheringEndpoint(std::unique_ptr<Endpoint> inner, std::shared_ptr<TaskQueue> queue)
      : EndpointWrapper(std::move(inner)), queue_(std::move(queue)) {
    ++open_connections;
  }
  ~GatheringEndpoint() override { --open_connections; }

  bool Write(Completion done, ee::SliceBuffer* data, WriteArgs args) override {
    if (queue_->empty()) return inner().Write(std::move(done), data, std::move(args));
    // A write that ends at once drops its callback.
    const auto shared = std::make_shared<Completion>(std::move(done));
    if (inner().Write([shared](absl::Status status) { (*shared)(std::move(status)); }, data,
                      std::move(args))) {
      queue_->Add([shared] { (*shared)(absl::OkStatus()); });
    }
    return false;
  }

 private:
  const std::shared_ptr<TaskQueue> queue_;
};

// Offers none of the inner engine's extensions, through which gRPC would listen behind its back.
class OldestFirstEngine final : public EventEngine {
 public:
  OldestFirstEngine(std::shared_ptr<EventEngine> inner, Duration write_limit)
      : inner_(std::move(inner)),
        queue_(std::make_shared<TaskQueue>(inner_)),
        write_limit_(write_limit) {}

  void Run(Task task) override { queue_->Add(std::move(task)); }
  void Run(Closure* closure) override {
    queue_->Add([closure] { closure->Run(); });
  }

  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, Completion on_shutdown, const ee::EndpointConfig& config,
      std::unique_ptr<ee::MemoryAllocatorFactory> allocators) override {
    return inner_->CreateListener(
        [engine = inner_, queue = queue_, limit = write_limit_, on_accept = std::move(on_accept)](
            std::unique_ptr<Endpoint> endpoint, ee::MemoryAllocator memory) mutable {
          endpoint = LimitWrites(std::move(endpoint), engine, limit);
          on_accept(std::make_unique<GatheringEndpoint>(std::move(endpoint), queue),
                    std::move(memory));
        },
        std::move(on_shutdown), config, std::move(allocators));
  }

  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const ee::EndpointConfig& config, ee::MemoryAllocator memory,
                           Duration timeout) override {
    return inner_->Connect(std::move(on_connect), address, config, std::move(memory), timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override { return inner_->CancelConnect(handle); }
  bool IsWorkerThread() override { return inner_->IsWorkerThread(); }
  absl::StatusOr<std::unique_ptr<DNSResolver>> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return inner_->GetDNSResolver(options);
  }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return inner_->RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, Task task) override {
    return inner_->RunAfter(when, std::move(task));
  }
  bool Cancel(TaskHandle handle) override { return inner_->Cancel(handle); }

 private:
  const std::shared_ptr<EventEngine> inner_;
  const std::shared_ptr<TaskQueue> queue_;
  const Duration write_limit_;
};

}  // namespace

void InstallEventEngine(std::chrono::nanoseconds write_limit) {
  ee::SetDefaultEventEngine(
      std::make_shared<OldestFirstEngine>(ee::CreateEventEngine(), write_limit));
}

int64_t OpenConnections() { return open_connections; }

}  // namespace sumac::server
