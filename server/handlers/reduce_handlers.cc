// Reduce, ReduceBatch, ReduceStream and GetTensor.

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "google/protobuf/arena.h"
#include "proto/convert.h"
#include "server/handlers/handlers.h"
#include "server/handlers/intake.h"
#include "server/handlers/job_runner.h"
#include "server/telemetry/log.h"
#include "server/transport/piece_reader.h"
#include "server/transport/piece_writer.h"

namespace sumac::server {
namespace {

class ReduceCall final : public CallOf<v1::ReduceRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::ReduceRequest& request) override {
    return runner_.Run(request, runtime().flags.max_message_size - kResponseEnvelopeBytes);
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    runner_.CloseFile();
    if (!outcome.ok()) return outcome.status();
    memory().ReleaseMessage();
    v1::ReduceResponse response;
    runner_.FillResponse(*std::move(outcome), response);
    ABSL_RETURN_IF_ERROR(Reply(response));
    // The reply may wait long for its reader, and the input need not. Freeing thousands of
    // fragments takes a while, and the caller need not wait for that.
    request_.Clear();
    return absl::OkStatus();
  }

  JobRunner runner_{*this, [this](auto outcome) { return OnOutcome(std::move(outcome)); }};
};

// Runs its items one after the other: a small one is done before a worker could be woken, and a
// large one has all the workers anyway.
class ReduceBatchCall final : public Call {
 public:
  using Call::Call;

 private:
  google::protobuf::Message& inbox() override { return request_; }

  absl::Status OnMessage() override {
    ABSL_RETURN_IF_ERROR(CheckKnownFields(request_));
    response_.mutable_items()->Reserve(request_.requests_size());
    record().NoteInput(absl::StrCat("a batch of ", request_.requests_size()));
    reply_room_ = runtime().flags.max_message_size;
    return RunItems();
  }

  absl::Status RunItems() {
    running_items_ = true;
    absl::Status status;
    // Items that fail at once come back here, so that they do not nest.
    while (status.ok() && started_ == response_.items_size()) {
      if (started_ == request_.requests_size()) {
        runner_.CloseFile();
        TellPhases(*response_.mutable_phases());
        return Reply(response_);
      }
      reply_room_ = std::max<int64_t>(reply_room_ - kResponseEnvelopeBytes, 0);
      status = RunItem(*request_.mutable_requests(started_++));
    }
    running_items_ = false;
    return status;
  }

  // Items often differ only in their elements, and planning a small one costs more than folding it.
  absl::Status RunItem(v1::ReduceRequest& item) {
    std::swap(head_, latest_head_);
    head_.clear();
    const size_t bytes = item.tensor().data().size();
    if (std::exchange(latest_bytes_, bytes) == bytes && bytes > 0) {
      absl::Cord elements = item.tensor().data();
      item.mutable_tensor()->clear_data();
      if (item.SerializeToString(&head_) && head_ == latest_head_ &&
          runner_.can_repeat(reply_room_)) {
        return runner_.Repeat(std::move(elements));
      }
      item.mutable_tensor()->set_data(elements);
    }
    const absl::Status known = CheckKnownFields(item);
    if (known.ok()) return runner_.Run(item, reply_room_);
    head_.clear();
    latest_bytes_ = 0;
    return OnOutcome(known);
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    v1::ReduceBatchItem& item = *response_.add_items();
    const absl::StatusCode code = outcome.status().code();
    if (outcome.ok()) {
      reply_room_ -= runner_.reply_bytes();
      runner_.FillResponse(*std::move(outcome), *item.mutable_response());
    } else {
      ABSL_RETURN_IF_ERROR(stop()->Check());
      item.set_code(static_cast<int>(code));
      item.set_message(Printable(outcome.status().message()));
      reply_room_ -= std::ssize(item.message());
      if (code == absl::StatusCode::kPermissionDenied && !std::exchange(has_refused_, true)) {
        LogLine(Level::kWarning, "refused_item")
            .With("caller", grant().caller().name)
            .With("message", outcome.status().message());
      }
    }
    runtime().metrics.CountBatchItem(code);
    return running_items_ ? absl::OkStatus() : RunItems();
  }

  google::protobuf::Arena arena_;
  v1::ReduceBatchRequest& request_ =
      *google::protobuf::Arena::Create<v1::ReduceBatchRequest>(&arena_);
  v1::ReduceBatchResponse& response_ =
      *google::protobuf::Arena::Create<v1::ReduceBatchResponse>(&arena_);
  int started_ = 0;
  int64_t reply_room_ = 0;
  // This item and the one before it without their elements, if each had as many as its forerunner.
  std::string head_;
  std::string latest_head_;
  size_t latest_bytes_ = 0;
  bool running_items_ = false;
  bool has_refused_ = false;
  JobRunner runner_{*this, [this](auto outcome) { return OnOutcome(std::move(outcome)); },
                    JobRunner::kSeveral};
};

class ReduceStreamCall final : public CallOf<v1::ReduceStreamRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::ReduceStreamRequest& message) override {
    if (std::exchange(begun_, true)) {
      if (message.has_request()) {
        return absl::InvalidArgumentError(
            "request is set in a later message; only the first has it, and the others have data");
      }
      message.clear_report_progress();
      ABSL_ASSIGN_OR_RETURN(Piece piece, source_.TakeFrom(message));
      return operands_.missing_bytes() > 0 ? TakeOperands(std::move(piece))
                                           : pieces_->Take(std::move(piece));
    }
    if (!message.has_request() || !message.data().empty() || message.has_shared_data()) {
      return absl::InvalidArgumentError(
          "the first message must have request and no data; send data in the messages after it");
    }
    asked_.Swap(message.mutable_request());
    if (HasElements(asked_.tensor())) {
      return absl::InvalidArgumentError(
          "request.tensor has elements; send them as data in the messages after it, or call "
          "Reduce");
    }
    if (message.report_progress() && !IsStreamed(asked_)) WantTicks();
    ABSL_RETURN_IF_ERROR(ExpectOperands());
    if (operands_.bytes() == 0) return Begin({});
    return Reserve(operands_.bytes(), [this](absl::Status granted) {
      if (absl::IsResourceExhausted(granted)) {
        return absl::ResourceExhaustedError(
            absl::StrCat(granted.message(), ". Operands that are sent are held whole; use a file"));
      }
      if (granted.ok()) Read(Expect::kAnySize);
      return granted;
    });
  }

  absl::Status ExpectOperands() {
    for (const Role role : kRoles) {
      const v1::Operand* const operand = OperandIn(asked_, role);
      if (operand == nullptr || !IsStreamed(*operand)) continue;
      ABSL_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromProto(operand->tensor()),
                            _.SetPrepend() << kRoleNames[role] << ": ");
      if (spec.elements() > 0) operand_numbers_[role] = operands_.Expect(std::move(spec));
    }
    return absl::OkStatus();
  }

  absl::Status TakeOperands(Piece piece) {
    ABSL_RETURN_IF_ERROR(operands_.Take(piece.bytes));
    if (piece.bytes.empty()) memory().ReleaseMessage();
    if (operands_.missing_bytes() > 0) {
      Read(Expect::kAnySize);
      return absl::OkStatus();
    }
    Operands<Block> sent;
    for (const Role role : kRoles) {
      const std::optional<size_t> number = operand_numbers_[role];
      if (!number) continue;
      auto [spec, data] = operands_.TakeTensor(*number);
      sent[role] = {std::move(spec), std::make_shared<MemorySource>(std::move(data))};
    }
    runner_.SetSentOperands(std::move(sent));
    return Begin(std::move(piece));
  }

  // `rest` is what the latest message had beyond the operands.
  absl::Status Begin(Piece rest) {
    if (!IsStreamed(asked_)) {
      if (!rest.bytes.empty())
        return absl::InvalidArgumentError("data has more bytes than the operands take");
      Read(Expect::kNothing);
      return runner_.Run(asked_, std::nullopt);
    }
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(asked_.tensor()));
    pieces_.emplace(*this, spec, [this](absl::Cord piece, Stream::Folded folded) {
      runner_.stream().Push(std::move(piece), std::move(folded));
    });
    return runner_.OpenStream(asked_, spec, [this, rest = std::move(rest)]() mutable {
      if (!rest.bytes.empty()) return pieces_->Take(std::move(rest));
      pieces_->Start();
      return absl::OkStatus();
    });
  }

  absl::Status OnInputEnd() override {
    if (!begun_) return Call::OnInputEnd();
    if (operands_.missing_bytes() > 0) {
      return absl::InvalidArgumentError(absl::StrCat("the stream ended ", operands_.missing_bytes(),
                                                     " bytes short of the ", operands_.bytes(),
                                                     " of its operands"));
    }
    ABSL_RETURN_IF_ERROR(pieces_->CheckComplete());
    runner_.CloseStream();
    return absl::OkStatus();
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    runner_.CloseFile();
    if (!outcome.ok()) return outcome.status();
    ABSL_RETURN_IF_ERROR(source_.CheckIntact());
    outcome_ = *std::move(outcome);
    return reporting_ ? absl::OkStatus() : StartReply();
  }

  absl::Status StartReply() {
    v1::ReduceStreamResponse head;
    runner_.FillResponseHead(*outcome_, *head.mutable_response());
    return writer_.Start(head, std::move(outcome_->results));
  }

  absl::Status OnTick() override {
    const int64_t total = runner_.running_bytes();
    const auto done = static_cast<int64_t>(stop()->progress() * static_cast<double>(total));
    if (reporting_ || total == 0 || std::exchange(reported_, done) == done) return absl::OkStatus();
    v1::ReduceStreamResponse message;
    message.mutable_progress()->set_done_bytes(done);
    message.mutable_progress()->set_total_bytes(total);
    reporting_ = true;
    return Send(message);
  }

  absl::Status OnSent() override {
    if (!std::exchange(reporting_, false)) return writer_.SendNext();
    return outcome_ ? StartReply() : absl::OkStatus();
  }

  // Whether a message of progress is being sent, which the reply has to wait for.
  bool reporting_ = false;
  int64_t reported_ = -1;
  std::optional<Outcome> outcome_;
  bool begun_ = false;
  v1::ReduceRequest asked_;
  Intake operands_;
  Operands<size_t> operand_numbers_;
  PieceSource source_{*this};
  std::optional<PieceReader> pieces_;
  PieceWriter writer_{*this};
  JobRunner runner_{*this, [this](auto outcome) { return OnOutcome(std::move(outcome)); }};
};

class GetTensorCall final : public CallOf<v1::GetTensorRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::GetTensorRequest& request) override {
    return runner_.RunCopy(request);
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    runner_.CloseFile();
    if (!outcome.ok()) return outcome.status();
    v1::ReduceStreamResponse head;
    runner_.FillResponseHead(*outcome, *head.mutable_response());
    return writer_.Start(head, std::move(outcome->results));
  }

  absl::Status OnSent() override { return writer_.SendNext(); }

  PieceWriter writer_{*this};
  JobRunner runner_{*this, [this](auto outcome) { return OnOutcome(std::move(outcome)); }};
};

}  // namespace

std::shared_ptr<Call> NewGetTensor(const CallSite& site) {
  return std::make_shared<GetTensorCall>(site);
}

std::shared_ptr<Call> NewReduce(const CallSite& site) { return std::make_shared<ReduceCall>(site); }

std::shared_ptr<Call> NewReduceStream(const CallSite& site) {
  return std::make_shared<ReduceStreamCall>(site);
}

std::shared_ptr<Call> NewReduceBatch(const CallSite& site) {
  return std::make_shared<ReduceBatchCall>(site);
}

}  // namespace sumac::server
