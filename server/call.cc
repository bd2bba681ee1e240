#include "server/call.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/impl/proto_utils.h"
#include "proto/convert.h"
#include "server/log.h"
#include "server/message_cost.h"

namespace sumac::server {
namespace {

// Messages this small are taken even beyond the budget, so that a full store can be emptied.
constexpr int64_t kSmallMessage = 16 << 10;
// A caller's clock starts first, so at its deadline it cancels a little before ours passes.
constexpr auto kDeadlineSlack = std::chrono::milliseconds(50);

Clock::time_point DeadlineOf(const grpc::CallbackServerContext& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? Clock::time_point::max() : Clock::now() + left;
}

}  // namespace

Call::Call(const CallSite& site)
    : live_(&site.runtime.live_calls),
      runtime_(site.runtime),
      method_(site.method),
      series_(site.series),
      peer_(site.context->peer()),
      deadline_(DeadlineOf(*site.context)),
      stop_(std::make_shared<StopSignal>(deadline_)),
      memory_(site.runtime.budget),
      context_(site.context) {
  ++*live_;
}

Reactor* Call::Begin(const std::shared_ptr<Call>& call) {
  call->position_ = call->runtime_.calls.Add(call);
  call->RunStep([call = call.get()]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(call->runtime_.tokens.Check(*call->context_));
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
    runtime_.gate.Leave(*this, 0, memory_);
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
  const bool first = bytes_received_.fetch_add(size, std::memory_order_relaxed) == 0;
  const bool covered = runtime_.gate.Leave(*this, size, memory_);
  if (size > runtime_.flags.max_message_size) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the message has ", size, " bytes, and the most is ", runtime_.flags.max_message_size,
        "; send the tensor in pieces with ReduceStream, or raise --max-message-size"));
  }
  if (expect_ == Expect::kNothing) {
    return absl::InvalidArgumentError(
        "a message followed a request that takes no data; send only the request");
  }
  if (!covered) {
    // A later message is a piece, which is soon freed; refusing it would waste those before.
    if (first && size > kSmallMessage) {
      ABSL_RETURN_IF_ERROR(memory_.Charge(size));
    } else {
      memory_.Overdraw(size);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t parsing, ParsingCost(in_, *inbox().GetDescriptor()));
  message_cost_ = size + parsing;
  if (parsing <= kSmallMessage) {
    memory_.Overdraw(parsing);
    return ParseMessage();
  }
  return Reserve(parsing,
                 [this](absl::Status granted) { return granted.ok() ? ParseMessage() : granted; });
}

absl::Status Call::ParseMessage() {
  google::protobuf::Message& message = inbox();
  if (!grpc::GenericDeserialize<grpc::ProtoBufferReader, void>(&in_, &message).ok()) {
    return MalformedError(*message.GetDescriptor());
  }
  return OnMessage();
}

absl::Status Call::OnInputEnd() {
  return absl::InvalidArgumentError("the caller closed its side without sending a request");
}

absl::Status Call::Reserve(int64_t bytes, absl::AnyInvocable<absl::Status(absl::Status)> step) {
  if (memory_.TryGrow(bytes)) return step(absl::OkStatus());
  WaitFor(Waiting::kForMemory);
  to_release_ = 0;
  memory_.Grow(bytes, Resume([this, step = std::move(step)](absl::Status granted) mutable {
                 memory_.Shrink(*std::exchange(to_release_, std::nullopt));
                 WaitFor(Waiting::kForNothing);
                 return step(std::move(granted));
               }));
  return absl::OkStatus();
}

void Call::Release(int64_t bytes) {
  if (to_release_) {
    *to_release_ += bytes;
  } else {
    memory_.Shrink(bytes);
  }
}

absl::Status Call::Serialize(const google::protobuf::Message& message) {
  out_.Clear();
  bool owned = false;
  ABSL_RETURN_IF_ERROR(FromGrpcStatus(
      grpc::GenericSerialize<grpc::ProtoBufferWriter, void>(message, &out_, &owned)));
  return absl::OkStatus();
}

void Call::AwaitReader() {
  // Only replies that describe things come without a reservation of their own.
  if (const int64_t unpaid = static_cast<int64_t>(out_.Length()) - memory_.bytes(); unpaid > 0) {
    memory_.Overdraw(unpaid);
  }
  WaitFor(Waiting::kForReader);
}

absl::Status Call::Send(const google::protobuf::Message& message) {
  ABSL_RETURN_IF_ERROR(Serialize(message));
  AwaitReader();
  sending_ = has_sent_ = true;
  StartWrite(&out_);
  return absl::OkStatus();
}

absl::Status Call::Reply(const google::protobuf::Message& message) {
  ABSL_RETURN_IF_ERROR(Serialize(message));
  grpc::ByteBuffer bytes;
  bytes.Swap(&out_);
  return Reply(bytes);
}

absl::Status Call::Reply(grpc::ByteBuffer& message) {
  out_.Swap(&message);
  AwaitReader();
  End();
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
    if (absl::Status status = ok ? OnSent() : CancelledStatus(); !status.ok()) {
      Fail(std::move(status));
    }
  });
}

void Call::End() {
  ended_ = true;
  stop_->Cancel();
  memory_.StopWaiting();
  runtime_.gate.Leave(*this, 0, memory_);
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

void Call::WaitFor(Waiting waiting) {
  waiting_ = waiting;
  give_up_at_.store(waiting == Waiting::kForNothing
                        ? Clock::time_point::max()
                        : Clock::now() + runtime_.flags.stream_idle_timeout,
                    std::memory_order_relaxed);
}

void Call::CheckTime(Clock::time_point now) {
  if (now < give_up_at_.load(std::memory_order_relaxed)) return;
  Run([this, now] {
    if (now >= give_up_at_.load(std::memory_order_relaxed)) TimeOut();
  });
}

void Call::TimeOut() {
  const std::string too_long = absl::StrCat(Seconds(runtime_.flags.stream_idle_timeout),
                                            " seconds, which is --stream-idle-timeout");
  if (waiting_ == Waiting::kForMemory) {
    Fail(absl::UnavailableError(
        absl::StrCat("busy: no memory came free in ", too_long, "; try again later")));
  } else if (waiting_ == Waiting::kForMessage) {
    Fail(absl::DeadlineExceededError(absl::StrCat(
        "the caller was idle: it sent no whole message, and did not close its side, for ",
        too_long)));
  } else {
    CutOff(absl::CancelledError(absl::StrCat("the caller did not read its reply for ", too_long)));
    WaitFor(Waiting::kForNothing);
  }
}

void Call::OnDone() {
  std::unique_lock lock(done_mutex_);
  const grpc::CallbackServerContext& context = *std::exchange(context_, nullptr);
  const absl::Status status = status_.ok() && context.IsCancelled() ? CancelledStatus() : status_;
  lock.unlock();

  const Clock::duration took = Clock::now() - start_;
  if (!status.ok() || took >= runtime_.flags.slow_call_time) {
    LogLine line(status.ok() ? Level::kInfo : Level::kWarning,
                 status.ok() ? "slow_call" : "failed_call");
    line.With("method", method_)
        .With("code", absl::StatusCodeToString(status.code()))
        .With("seconds", Seconds(took))
        .With("peer", peer_)
        .With("bytes_received", bytes_received_.load(std::memory_order_relaxed));
    // The messages of these two codes may quote an element.
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status)) {
      line.With("message", status.message());
    }
  }
  runtime_.metrics.CountCall(series_, status.code(), Seconds(took));
  runtime_.calls.Remove(position_);
}

}  // namespace sumac::server
