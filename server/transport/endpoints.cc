#include "server/transport/endpoints.h"

#include <sys/socket.h>

#include <atomic>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "grpc/event_engine/slice_buffer.h"

namespace sumac::server {
namespace {

using ee::EventEngine;

absl::Status Stalled() { return absl::UnavailableError("the caller has stopped reading"); }

// A write, which the socket and a timer race to end.
struct PendingWrite {
  // Null for the loser.
  Completion Take() {
    const std::lock_guard lock(mutex);
    return std::exchange(done, nullptr);
  }

  // Not gRPC's, because the socket may still use it after the timer has won.
  ee::SliceBuffer data;
  std::mutex mutex;
  Completion done ABSL_GUARDED_BY(mutex);
  EventEngine::TaskHandle timer = EventEngine::TaskHandle::kInvalid;
};

class LimitedEndpoint final : public EndpointWrapper {
 public:
  LimitedEndpoint(std::unique_ptr<Endpoint> inner, std::shared_ptr<EventEngine> engine,
                  EventEngine::Duration limit)
      : EndpointWrapper(std::move(inner)), engine_(std::move(engine)), limit_(limit) {}

  bool Write(Completion done, ee::SliceBuffer* data, WriteArgs args) override {
    if (*stalled_) {
      engine_->Run([done = std::move(done)]() mutable { done(Stalled()); });
      return false;
    }
    const auto write = std::make_shared<PendingWrite>();
    write->data.Swap(*data);
    write->done = std::move(done);
    const auto on_written = [write, engine = engine_](absl::Status status) {
      Completion first = write->Take();
      if (first == nullptr) return;
      if (write->timer != EventEngine::TaskHandle::kInvalid) engine->Cancel(write->timer);
      first(std::move(status));
    };
    if (inner().Write(on_written, &write->data, std::move(args))) return true;

    const std::lock_guard lock(write->mutex);
    if (write->done == nullptr) return false;
    write->timer = engine_->RunAfter(limit_, [write, stalled = stalled_] {
      Completion first = write->Take();
      if (first == nullptr) return;
      *stalled = true;
      first(Stalled());
    });
    return false;
  }

 private:
  const std::shared_ptr<EventEngine> engine_;
  const EventEngine::Duration limit_;
  // Then the socket still has a write, and must get no second one.
  const std::shared_ptr<std::atomic<bool>> stalled_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace

std::unique_ptr<EventEngine::Endpoint> LimitWrites(std::unique_ptr<EventEngine::Endpoint> endpoint,
                                                   std::shared_ptr<EventEngine> engine,
                                                   EventEngine::Duration limit) {
  if (endpoint->GetLocalAddress().address()->sa_family != AF_UNIX) return endpoint;
  return std::make_unique<LimitedEndpoint>(std::move(endpoint), std::move(engine), limit);
}

}  // namespace sumac::server
