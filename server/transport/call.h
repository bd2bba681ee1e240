// The one reactor behind every RPC: it reads and sends a call's messages, and ends the call. A
// handler derives from it. Its members keep the call's memory, its time limit and its record.
//
// To gRPC every method is a two-way stream of raw bytes, which on the wire a unary call is too.
// That way nothing is read before there is memory for it.

#ifndef SUMAC_SERVER_TRANSPORT_CALL_H_
#define SUMAC_SERVER_TRANSPORT_CALL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/access/grant.h"
#include "server/admission/call_memory.h"
#include "server/runtime.h"
#include "server/telemetry/call_record.h"
#include "server/transport/idle_timer.h"
#include "server/transport/strand.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

using Reactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Where a call came in.
struct CallSite {
  Runtime& runtime;
  std::string_view method;
  Metrics::Method& series;
  grpc::CallbackServerContext* context;
  Audience audience;
};

// A handler's code runs in the steps of a strand, so it needs no locks, and must not block. A step
// that returns an error ends the call with it, and no step runs after the end. Everything that the
// call holds is freed when gRPC and all its pending callbacks have let go of it.
class Call : public Reactor, public Strand, public ReadGate::Reader {
 public:
  explicit Call(const CallSite& site);

  // Starts `call` by reading its first message, unless its caller may not make it.
  static Reactor* Begin(const std::shared_ptr<Call>& call);

  // For any thread: ends the call if it has waited too long by `now`; ends it with `why`.
  void CheckTime(Clock::time_point now);
  void Abort(absl::Status why);

  // The rest is for the call's own steps.

  Runtime& runtime() const { return runtime_; }
  // Holds each message from its arrival, until the handler releases it.
  CallMemory& memory() { return memory_; }
  const Grant& grant() const { return grant_; }
  CallRecord& record() { return record_; }
  // Puts the time so far into a reply.
  void TellPhases(v1::Phases& message) const;
  // Says stop once the call has ended, or its deadline has passed.
  std::shared_ptr<const StopSignal> stop() const { return stop_; }

  // A callback for any thread, which keeps the call alive and runs `step` on its arguments.
  template <typename F>
  auto Resume(F step) {
    return [call = self(), step = std::move(step)](auto... arguments) mutable {
      call->RunStep([step = std::move(step), ... arguments = std::move(arguments)]() mutable {
        return step(std::move(arguments)...);
      });
    };
  }

  // Runs `work`, which may block, and then `step` on its result.
  enum class On : uint8_t { kWorker, kSlowFileThread, kThreadOfItsOwn };
  template <typename Work, typename F>
  void Offload(Work work, F step, On where = On::kWorker) {
    Post(where, [this, work = std::move(work), then = Resume(std::move(step))]() mutable {
      if (const absl::Status stopped = stop_->Check(); !stopped.ok()) return Abort(stopped);
      then(work());
    });
  }

  // The same for long work that does not block: CPU workers call `turn` until it gives false, and
  // then `step` runs. An error of `turn` ends the call.
  void OffloadTurns(absl::AnyInvocable<absl::StatusOr<bool>()> turn,
                    absl::AnyInvocable<absl::Status()> step);

  // The same for `count` turns that may run at once. Once begun they all run, even if the call
  // ends, unless one fails. `turn` is destroyed before `step` runs.
  void OffloadInParallel(int64_t count, absl::AnyInvocable<absl::Status(int64_t) const> turn,
                         absl::AnyInvocable<absl::Status()> step);

  // For a wait that is the handler's own. It counts towards its phase and the idle timeout.
  void WaitFor(Waiting waiting);

  // Grows `memory()`, and then runs `step` on the budget's answer. Ends the call as busy if that
  // takes too long.
  absl::Status Reserve(int64_t bytes, absl::AnyInvocable<absl::Status(absl::Status)> step);

  enum class Expect : uint8_t {
    // Waits for a place at the gate.
    kAnySize,
    // Passes the gate.
    kSmall,
    // No message should come; the caller may stay silent, and OnInputEnd does not follow.
    kNothing,
  };
  // OnMessage or OnInputEnd follows.
  void Read(Expect expect);

  // Sends a message of a stream; OnSent follows.
  absl::Status Send(const google::protobuf::Message& message);
  // Sends the last or only message, and ends the call with OK.
  absl::Status Reply(const google::protobuf::Message& message);
  // The same for one that is serialized already, which it takes.
  absl::Status Reply(grpc::ByteBuffer& message);
  // Ends the call with OK and no further message. Not while one is being sent.
  absl::Status Close();

 protected:
  // What the next message is parsed into.
  virtual google::protobuf::Message& inbox() = 0;
  virtual absl::Status OnMessage() = 0;
  // The caller has closed its side.
  virtual absl::Status OnInputEnd();
  virtual absl::Status OnSent() { return absl::OkStatus(); }
  // Comes some twenty times a second, once WantTicks has been called.
  virtual absl::Status OnTick() { return absl::OkStatus(); }
  void WantTicks() { wants_ticks_.store(true, std::memory_order_relaxed); }
  // Lets go of what must be free before the caller hears of the end.
  virtual void OnEnd() {}

 private:
  // Counts the call from before its first member is made until its last is destroyed.
  struct Uncount {
    void operator()(std::atomic<int64_t>* count) const { --*count; }
  };

  std::shared_ptr<Call> self() { return {shared_from_this(), this}; }

  template <typename F>
  void RunStep(F step) {
    Run([this, step = std::move(step)]() mutable {
      if (ended_) return;
      const ClockScope scope(record_.clock());
      if (absl::Status status = step(); !status.ok()) Fail(std::move(status));
    });
  }

  void OnAdmitted() override;
  void OnTurnedAway(absl::Status why) override { Abort(std::move(why)); }
  void OnReadDone(bool ok) override;
  void OnSendInitialMetadataDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  std::shared_ptr<const Caller> Identify(const grpc::CallbackServerContext& context);
  void Post(On where, absl::AnyInvocable<void() &&> task);
  absl::Status TakeMessage();
  absl::Status ParseMessage();
  void AwaitReader();
  void TimeOut();
  // Marks the end, and stops all waiting and all work.
  void End();
  void Fail(absl::Status status);
  // Resets the stream, where a status could not get through.
  void CutOff(absl::Status why);
  absl::Status CancelledStatus() const;

  std::unique_ptr<std::atomic<int64_t>, Uncount> live_;
  Runtime& runtime_;
  CallRecord record_;
  // Unless it is ok the call ends at once, and the grant is for nothing.
  absl::Status admission_;
  const Grant grant_;
  IdleTimer timer_;
  const Clock::time_point deadline_;
  const std::shared_ptr<StopSignal> stop_;
  CallList::Position position_;
  // Before the buffers that it stands for, so that they are freed first.
  CallMemory memory_;
  grpc::ByteBuffer in_;
  grpc::ByteBuffer out_;
  Expect expect_ = Expect::kAnySize;
  bool sending_ = false;
  bool has_sent_ = false;
  bool ended_ = false;
  std::atomic<bool> wants_ticks_ = false;

  // OnDone is no step, because gRPC frees the context as soon as it returns.
  std::mutex done_mutex_;
  grpc::CallbackServerContext* context_;
  absl::Status status_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_CALL_H_
