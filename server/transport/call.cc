#include "server/transport/call.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/plan/phase_names.h"
#include "proto/convert.h"
#include "server/telemetry/log.h"
#include "server/transport/message_cost.h"
#include "server/transport/wire.h"

namespace sumac::server {
namespace {

// A caller's clock starts first, so at its deadline it cancels a little before ours passes.
constexpr auto kDeadlineSlack = std::chrono::milliseconds(50);

Clock::time_point DeadlineOf(const grpc::CallbackServerContext& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? Clock::time_point::max() : Clock::now() + left;
}

PhaseClock::Phase PhaseOf(Waiting waiting) {
  switch (waiting) {
    case Waiting::kForMemory:
    case Waiting::kForTurn:
      return &Phases::queue;
    case Waiting::kForMessage:
      return &Phases::receive;
    case Waiting::kForReader:
      return &Phases::send;
    case Waiting::kForNothing:
      break;
  }
  return &Phases::compute;
}

// What the workers of OffloadInParallel share. The last to let go of it reports.
struct ParallelTurns {
  bool TakeNext() {
    const int64_t index = next++;
    if (index >= count) return false;
    const absl::Status worked = turn(index);
    if (!worked.ok() && !failed.exchange(true)) status = worked;
    return !failed;
  }

  ~ParallelTurns() {
    turn = nullptr;
    then(status);
  }

  int64_t count;
  absl::AnyInvocable<absl::Status(int64_t) const> turn;
  absl::AnyInvocable<void(absl::Status)> then;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  absl::Status status = {};
};

}  // namespace

Call::Call(const CallSite& site)
    : live_(&site.runtime.live_calls),
      runtime_(site.runtime),
      // The peer is taken at the start, because gRPC forgets it on a cancellation.
      record_(site.method, site.series, site.context->peer()),
      grant_(site.runtime, Identify(*site.context)),
      timer_(site.runtime.flags.stream_idle_timeout),
      deadline_(DeadlineOf(*site.context)),
      stop_(std::make_shared<StopSignal>(deadline_)),
      memory_(site.runtime.budget),
      context_(site.context) {
  ++*live_;
  admission_.Update(grant_.CheckMayCall(site.audience));
}

std::shared_ptr<const Caller> Call::Identify(const grpc::CallbackServerContext& context) {
  absl::StatusOr<std::shared_ptr<const Caller>> caller = runtime_.tokens.Identify(context);
  if (caller.ok()) return *std::move(caller);
  admission_ = caller.status();
  return std::make_shared<Caller>(Caller{.contribute_only = true});
}

void Call::WaitFor(Waiting waiting) {
  timer_.WaitFor(waiting);
  record_.clock()->SetIdlePhase(PhaseOf(waiting));
}

void Call::TellPhases(v1::Phases& message) const {
  PhasesToProto(record_.clock()->Read(), message);
}

Reactor* Call::Begin(const std::shared_ptr<Call>& call) {
  call->position_ = call->runtime_.calls.Add(call);
  call->RunStep([call = call.get()]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(call->admission_);
    call->Read(Expect::kAnySize);
    return absl::OkStatus();
  });
  return call.get();
}

void Call::Read(Expect expect) {
  expect_ = expect;
  if (expect == Expect::kAnySize) {
    WaitFor(Waiting::kForMemory);
    runtime_.gate.Enter(self());
    return;
  }
  runtime_.gate.EnterWithoutPlace(self());
  if (expect == Expect::kSmall) WaitFor(Waiting::kForMessage);
  StartRead(&in_);
}

void Call::OnAdmitted() {
  RunStep([this] {
    WaitFor(Waiting::kForMessage);
    StartRead(&in_);
    return absl::OkStatus();
  });
}

void Call::OnReadDone(bool ok) {
  // A failed read is the input's end only if the call is still alive.
  if (!ok && context_->IsCancelled()) return OnCancel();
  RunStep([this, ok] {
    if (expect_ != Expect::kNothing) WaitFor(Waiting::kForNothing);
    if (ok) return TakeMessage();
    runtime_.gate.Leave(*this, 0, memory_.reservation());
    if (has_sent_ && expect_ != Expect::kNothing) return OnInputEnd();
    // A message that gRPC has refused as too large looks like the input's end, too. But then the
    // stream is closed, and our headers cannot be sent.
    if (expect_ != Expect::kNothing) StartSendInitialMetadata();
    return absl::OkStatus();
  });
}

void Call::OnSendInitialMetadataDone(bool ok) {
  RunStep([this, ok] { return ok ? OnInputEnd() : CancelledStatus(); });
}

absl::Status Call::TakeMessage() {
  const auto size = static_cast<int64_t>(in_.Length());
  const bool first = record_.AddReceived(size) == 0;
  const bool covered = runtime_.gate.Leave(*this, size, memory_.reservation());
  if (size > runtime_.flags.max_message_size) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the message has ", size, " bytes, and the most is ", runtime_.flags.max_message_size,
        "; send the tensor in pieces with ReduceStream, or raise --max-message-size"));
  }
  if (expect_ == Expect::kNothing) {
    return absl::InvalidArgumentError(
        "a message followed a request that takes no data; send only the request");
  }
  ABSL_RETURN_IF_ERROR(memory_.PayForMessage(size, covered, first));
  ABSL_ASSIGN_OR_RETURN(const int64_t parsing, ParsingCost(in_, *inbox().GetDescriptor()));
  const int64_t unpaid = memory_.PayForParsing(parsing);
  if (unpaid == 0) return ParseMessage();
  return Reserve(unpaid,
                 [this](absl::Status granted) { return granted.ok() ? ParseMessage() : granted; });
}

absl::Status Call::ParseMessage() {
  ABSL_RETURN_IF_ERROR(Parse(in_, inbox()));
  return OnMessage();
}

absl::Status Call::OnInputEnd() {
  return absl::InvalidArgumentError("the caller closed its side without sending a request");
}

absl::Status Call::Reserve(int64_t bytes, absl::AnyInvocable<absl::Status(absl::Status)> step) {
  if (memory_.TryGrow(bytes)) return step(absl::OkStatus());
  WaitFor(Waiting::kForMemory);
  memory_.Grow(bytes, Resume([this, step = std::move(step)](absl::Status granted) mutable {
                 memory_.EndWait();
                 WaitFor(Waiting::kForNothing);
                 return step(std::move(granted));
               }));
  return absl::OkStatus();
}

void Call::Post(On where, absl::AnyInvocable<void() &&> task) {
  if (where == On::kWorker) return runtime_.engine->Post(std::move(task));
  if (where == On::kSlowFileThread) return runtime_.slow_files.Post(std::move(task));
  runtime_.engine->PostRemote(std::move(task));
}

void Call::OffloadTurns(absl::AnyInvocable<absl::StatusOr<bool>()> turn,
                        absl::AnyInvocable<absl::Status()> step) {
  auto then = Resume([step = std::move(step)](absl::Status worked) mutable {
    return worked.ok() ? step() : worked;
  });
  runtime_.engine->PostTurns([this, turn = std::move(turn), then = std::move(then)]() mutable {
    const absl::Status stopped = stop_->Check();
    const absl::StatusOr<bool> more = stopped.ok() ? turn() : stopped;
    if (more.value_or(false)) return true;
    then(more.status());
    return false;
  });
}

void Call::OffloadInParallel(int64_t count, absl::AnyInvocable<absl::Status(int64_t) const> turn,
                             absl::AnyInvocable<absl::Status()> step) {
  auto then = Resume([step = std::move(step)](absl::Status worked) mutable {
    return worked.ok() ? step() : worked;
  });
  const auto turns = std::make_shared<ParallelTurns>(count, std::move(turn), std::move(then));
  for (int64_t i = std::min<int64_t>(count, runtime_.engine->threads()); i > 0; --i) {
    runtime_.engine->PostTurns([turns] { return turns->TakeNext(); });
  }
}

void Call::AwaitReader() {
  memory_.PayForReply(static_cast<int64_t>(out_.Length()));
  WaitFor(Waiting::kForReader);
}

absl::Status Call::Send(const google::protobuf::Message& message) {
  ABSL_RETURN_IF_ERROR(Serialize(message, out_));
  AwaitReader();
  sending_ = has_sent_ = true;
  StartWrite(&out_);
  return absl::OkStatus();
}

absl::Status Call::Reply(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  ABSL_RETURN_IF_ERROR(Serialize(message, bytes));
  return Reply(bytes);
}

absl::Status Call::Reply(grpc::ByteBuffer& message) {
  out_.Swap(&message);
  AwaitReader();
  End();
  if (has_sent_) {
    const std::lock_guard lock(done_mutex_);
    context_->AddTrailingMetadata(kSendTrailer, absl::StrCat(record_.clock()->Read().send));
  }
  StartWriteAndFinish(&out_, grpc::WriteOptions(), grpc::Status::OK);
  return absl::OkStatus();
}

absl::Status Call::Close() {
  End();
  WaitFor(Waiting::kForReader);
  Finish(grpc::Status::OK);
  return absl::OkStatus();
}

void Call::OnWriteDone(bool ok) {
  Run([this, ok] {
    sending_ = false;
    if (ended_) return Finish(ToGrpcStatus(status_));
    WaitFor(Waiting::kForNothing);
    const ClockScope scope(record_.clock());
    if (absl::Status status = ok ? OnSent() : CancelledStatus(); !status.ok()) {
      Fail(std::move(status));
    }
  });
}

void Call::End() {
  ended_ = true;
  stop_->Cancel();
  memory_.StopWaiting();
  runtime_.gate.Leave(*this, 0, memory_.reservation());
  OnEnd();
}

void Call::Fail(absl::Status status) {
  End();
  {
    const std::lock_guard lock(done_mutex_);
    status_ = absl::Status(status.code(), Printable(status.message()));
  }
  if (sending_) return;
  WaitFor(Waiting::kForReader);
  Finish(ToGrpcStatus(status_));
}

void Call::Abort(absl::Status why) {
  RunStep([why = std::move(why)] { return why; });
}

void Call::CutOff(absl::Status why) {
  if (!ended_) Fail(why);
  const std::lock_guard lock(done_mutex_);
  if (context_ == nullptr) return;
  status_ = std::move(why);
  context_->TryCancel();
}

absl::Status Call::CancelledStatus() const {
  if (Clock::now() + kDeadlineSlack >= deadline_) {
    return absl::DeadlineExceededError("the deadline passed");
  }
  return absl::CancelledError(
      "the caller gave up, lost its connection, or sent a message far over the limit");
}

void Call::OnCancel() { Abort(CancelledStatus()); }

void Call::CheckTime(Clock::time_point now) {
  if (wants_ticks_.load(std::memory_order_relaxed)) RunStep([this] { return OnTick(); });
  if (!timer_.RanOut(now)) return;
  Run([this, now] {
    if (timer_.RanOut(now)) TimeOut();
  });
}

void Call::TimeOut() {
  if (timer_.waiting() != Waiting::kForReader) return Fail(timer_.Error());
  CutOff(timer_.Error());
  WaitFor(Waiting::kForNothing);
}

void Call::OnDone() {
  std::unique_lock lock(done_mutex_);
  const grpc::CallbackServerContext& context = *std::exchange(context_, nullptr);
  const absl::Status status = status_.ok() && context.IsCancelled() ? CancelledStatus() : status_;
  lock.unlock();

  const auto header = [&context](std::string_view name) {
    const auto found = context.client_metadata().find({name.data(), name.size()});
    if (found == context.client_metadata().end()) return std::string_view();
    return std::string_view(found->second.data(), found->second.size());
  };
  record_.End(status, grant_.caller().name, header, runtime_.metrics,
              runtime_.flags.slow_call_time);
  runtime_.calls.Remove(position_);
}

}  // namespace sumac::server
