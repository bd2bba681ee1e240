// CreateAccumulator, OpenAccumulator and ReadAccumulator.

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/handlers/gathering_call.h"
#include "server/handlers/store_messages.h"
#include "server/store/export_format.h"
#include "server/transport/piece_writer.h"

namespace sumac::server {
namespace {

class CreateAccumulatorCall final : public GatheringCall<v1::CreateAccumulatorRequest> {
 public:
  using GatheringCall::GatheringCall;

 private:
  absl::Status OnHead() override {
    record().NoteInput(absl::StrCat("accumulator ", head_.name()));
    ABSL_ASSIGN_OR_RETURN(ttl_, TtlFromSeconds(head_.ttl_seconds()));
    if (head_.state_bytes() < 0 || head_.has_reduction() == (head_.state_bytes() > 0)) {
      return absl::InvalidArgumentError(
          "the first message must have reduction, or the state_bytes of an export");
    }
    std::optional<Question> question;
    if (head_.has_reduction()) {
      ABSL_ASSIGN_OR_RETURN(question, Question::Of(head_.reduction()));
    }
    const int64_t bytes = question ? question->bytes() : head_.state_bytes();
    ABSL_ASSIGN_OR_RETURN(entry_, grant().Begin(head_.name(), {bytes}, head_.overwrite()));
    if (question) {
      entry_->accumulation =
          std::make_shared<Accumulation>(*std::move(question), runtime().store, entry_->owner);
    }
    intake_.Expect({DType::kUint8, {head_.state_bytes()}});
    return Reserve(bytes, [this, bytes](absl::Status granted) -> absl::Status {
      ABSL_RETURN_IF_ERROR(granted);
      memory().reservation().MoveTo(entry_->room->memory, bytes);
      return Gather();
    });
  }

  absl::Status OnGathered() override {
    if (entry_->accumulation != nullptr) return Publish();
    Offload(
        [this, entry = entry_] {
          return Import(std::move(intake_.TakeTensor(0).data), runtime().store, entry->owner);
        },
        [this](absl::StatusOr<std::shared_ptr<Accumulation>> restored) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(entry_->accumulation, std::move(restored),
                                _.SetPrepend() << "state: ");
          return Publish();
        },
        On::kSlowFileThread);
    return absl::OkStatus();
  }

  absl::Status Publish() {
    ABSL_RETURN_IF_ERROR(grant().Publish(entry_, ttl_, head_.overwrite()));
    v1::CreateAccumulatorResponse response;
    Describe(*entry_, *response.mutable_info());
    return Reply(response);
  }

  void OnEnd() override { entry_.reset(); }

  Clock::duration ttl_{};
  std::shared_ptr<Stored> entry_;
};

class OpenAccumulatorCall final : public CallOf<v1::OpenAccumulatorRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::OpenAccumulatorRequest& request) override {
    record().NoteInput(absl::StrCat("accumulator ", request.name()));
    ABSL_ASSIGN_OR_RETURN(const auto entry, grant().FindAccumulator(request.name(), ""));
    v1::OpenAccumulatorResponse response;
    response.mutable_info()->set_name(entry->name);
    response.mutable_info()->set_version(entry->version);
    if (grant().CheckMayCall(Audience::kMembers).ok()) Describe(*entry, *response.mutable_info());
    return Reply(response);
  }
};

class ReadAccumulatorCall final : public CallOf<v1::ReadAccumulatorRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::ReadAccumulatorRequest& request) override {
    const v1::StoredTensor& named = request.accumulator();
    ABSL_ASSIGN_OR_RETURN(entry_, grant().FindAccumulator(named.name(), named.version()));
    record().NoteInput(absl::StrCat("accumulator ", named.name()),
                       entry_->accumulation->question().reduction().ops);
    if (!request.export_state() && entry_->accumulation->totals() == nullptr) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the accumulator '", named.name(), "' has no contribution yet, and so no result"));
    }
    // Those who have the turn before may be waiting for memory, so it cannot be the other way
    // round.
    return Reserve(MemoryNeeded(), [this](absl::Status granted) -> absl::Status {
      ABSL_RETURN_IF_ERROR(granted);
      WaitFor(Waiting::kForTurn);
      entry_->accumulation->turnstile().Enter(
          Resume([this](Turnstile::Pass pass) { return OnTurn(std::move(pass)); }));
      return absl::OkStatus();
    });
  }

  int64_t MemoryNeeded() const {
    const Accumulation::Figures figures = entry_->accumulation->figures();
    if (request_.export_state()) return figures.bytes + figures.id_bytes;
    int64_t bytes = figures.id_bytes;
    for (const auto& [name, total] : entry_->accumulation->totals()->all()) {
      for (const ResultPlan& result : total.results())
        bytes = CappedSum({bytes, result.spec.bytes(), Accumulation::kBytesBesideTotal});
    }
    return bytes;
  }

  absl::Status OnTurn(Turnstile::Pass pass) {
    WaitFor(Waiting::kForNothing);
    memory().PayForReply(MemoryNeeded());
    Describe(*entry_, *head_.mutable_response()->mutable_accumulator());
    if (!request_.export_state()) return FinishAll(std::move(pass));
    Offload([entry = entry_, pass = std::move(pass)] { return Export(*entry->accumulation, pass); },
            [this](absl::StatusOr<Buffer> bytes) -> absl::Status {
              ABSL_RETURN_IF_ERROR(bytes.status());
              outcome_.results.push_back({{DType::kUint8, {bytes->size()}}, *std::move(bytes)});
              return SendResults();
            },
            On::kSlowFileThread);
    return absl::OkStatus();
  }

  absl::Status FinishAll(Turnstile::Pass pass) {
    v1::ReduceResponse& response = *head_.mutable_response();
    *response.mutable_ops() = response.accumulator().ops();
    const std::shared_ptr<Totals> totals = entry_->accumulation->totals();
    for (const auto& [name, total] : totals->all()) {
      response.add_names(name);
      for (const ResultPlan& result : total.results()) {
        ABSL_ASSIGN_OR_RETURN(Buffer data, Buffer::Allocate(result.spec.bytes()));
        outcome_.results.push_back({result.spec, std::move(data)});
      }
    }
    outcome_.results.emplace_back();
    const size_t ops = response.ops_size();
    const auto finish = [this, totals, ops, weight = response.accumulator().total_weight(),
                         entry = entry_, pass = std::move(pass)](int64_t step) {
      if (step == totals->steps()) return ListIds(entry->accumulation->ids(pass));
      const auto [place, within] = totals->Locate(step);
      return totals->all()[place].total.Finish(
          weight, within, std::span(outcome_.results).subspan(place * ops, ops));
    };
    OffloadInParallel(totals->steps() + 1, finish, [this] { return SendResults(); });
    return absl::OkStatus();
  }

  absl::Status ListIds(const std::set<std::string>& ids) {
    std::string text;
    for (const std::string& id : ids) text.append(id, 0, id.find('\0') + 1);
    Tensor& last = outcome_.results.back();
    last.spec = {DType::kUint8, {std::ssize(text)}};
    ABSL_ASSIGN_OR_RETURN(last.data, Buffer::CopyOf(std::as_bytes(std::span(text))));
    return absl::OkStatus();
  }

  absl::Status SendResults() {
    // The reply may wait long for its reader, and a deleted accumulator need not.
    entry_.reset();
    OutcomeHeadToProto(outcome_, *head_.mutable_response());
    TellPhases(*head_.mutable_response()->mutable_phases());
    return writer_.Start(head_, std::move(outcome_.results));
  }

  absl::Status OnSent() override { return writer_.SendNext(); }

  std::shared_ptr<const Stored> entry_;
  v1::ReduceStreamResponse head_;
  Outcome outcome_;
  PieceWriter writer_{*this};
};

}  // namespace

std::shared_ptr<Call> NewCreateAccumulator(const CallSite& site) {
  return std::make_shared<CreateAccumulatorCall>(site);
}

std::shared_ptr<Call> NewOpenAccumulator(const CallSite& site) {
  return std::make_shared<OpenAccumulatorCall>(site);
}

std::shared_ptr<Call> NewReadAccumulator(const CallSite& site) {
  return std::make_shared<ReadAccumulatorCall>(site);
}

}  // namespace sumac::server
