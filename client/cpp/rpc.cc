#include "client/cpp/rpc.h"

#include <chrono>
#include <list>
#include <mutex>
#include <thread>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"

namespace sumac {
namespace {

// How long gRPC gets to end an RPC that is over, and how often we look whether it is.
constexpr auto kGrace = std::chrono::milliseconds(100);

// Takes the events that a queue has by now, and says whether they were its last.
bool Drains(grpc::CompletionQueue& queue) {
  Rpc::Event event;
  while (true) {
    const auto next = queue.AsyncNext(&event.tag, &event.ok, std::chrono::system_clock::now());
    if (next != grpc::CompletionQueue::GOT_EVENT) return next == grpc::CompletionQueue::SHUTDOWN;
  }
}

// Keeps queues that have been shut down, and what owns them, until their last operations end: when
// the server reads again, or the connection is lost. Has a thread while it keeps any.
class Reaper {
 public:
  void Add(std::shared_ptr<grpc::CompletionQueue> queue) {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(std::move(queue));
    if (!std::exchange(running_, true)) std::thread([this] { Run(); }).detach();
  }

 private:
  using Queues = std::list<std::shared_ptr<grpc::CompletionQueue>>;

  void Run() {
    for (Queues queues;; std::this_thread::sleep_for(kGrace)) {
      std::erase_if(queues, [](const auto& queue) { return Drains(*queue); });
      const std::lock_guard lock(mutex_);
      queues.splice(queues.end(), arrivals_);
      running_ = !queues.empty();
      if (!running_) return;
    }
  }

  std::mutex mutex_;
  Queues arrivals_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

Rpc::~Rpc() {
  if (std::string* peer = call_.options().peer) *peer = state_->context.peer();
  state_->queue.Shutdown();
  if (pending_ == 0) return;
  Cancel();
  static absl::NoDestructor<Reaper> reaper;
  grpc::CompletionQueue* const held = queue();
  reaper->Add({std::shared_ptr<State>(std::move(state_)), held});
}

std::optional<Rpc::Event> Rpc::Next() {
  while (pending_ > 0 && !given_up_) {
    const auto now = std::chrono::system_clock::now();
    const bool over =
        cancelled_ || call_.options().stop.stop_requested() || now >= call_.deadline();
    Event event;
    if (state_->queue.AsyncNext(&event.tag, &event.ok, now + kGrace) ==
        grpc::CompletionQueue::GOT_EVENT) {
      --pending_;
      return event;
    }
    given_up_ = over;
  }
  return std::nullopt;
}

void Rpc::Cancel() {
  cancelled_ = true;
  state_->context.TryCancel();
}

absl::Status Rpc::End() {
  const bool parsed = Succeeds();
  if (given_up_) {
    if (cancelled_ || call_.options().stop.stop_requested())
      return absl::CancelledError("CANCELLED");
    return absl::DeadlineExceededError("Deadline Exceeded");
  }
  ABSL_RETURN_IF_ERROR(call_.Explain(state_->status));
  return parsed ? absl::OkStatus() : absl::InternalError("the server's reply cannot be parsed");
}

}  // namespace sumac
