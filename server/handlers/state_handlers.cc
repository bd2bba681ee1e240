// Merge and Finish.

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/states/state_merger.h"
#include "server/handlers/handlers.h"
#include "server/transport/piece_writer.h"

namespace sumac::server {
namespace {

// This many bytes of states are dealt with sooner than a worker wakes.
constexpr int64_t kQuickStateBytes = 16 << 10;

// Reads one piece at a time, and merges it before it reads the next.
class StatesCall final : public CallOf<v1::StatePiece> {
 public:
  enum class Goal : uint8_t { kState, kResults };

  StatesCall(const CallSite& site, Goal goal) : CallOf(site), goal_(goal) {}

 private:
  absl::Status OnRequest(v1::StatePiece& message) override {
    const int64_t index = message.state_index();
    if (index < 0 || (index != index_ && index != index_ + 1)) {
      return absl::InvalidArgumentError(
          absl::StrCat("state_index is ", index,
                       "; it must be 0 in the first message, and then the same or one more"));
    }
    if (std::exchange(index_, index) != index && index > 0) {
      ABSL_RETURN_IF_ERROR(merger_.EndState());
    }
    piece_ = message.data();
    message.Clear();
    return TakePiece();
  }

  bool MustReserve() const { return !reserved_ && merger_.format() != nullptr; }

  absl::Status TakePiece() {
    if (MustReserve()) {
      reserved_ = true;
      const StateFormat& format = *merger_.format();
      const int64_t results = goal_ == Goal::kResults ? format.plan().result_bytes() : 0;
      return Reserve(CappedSum({format.size(), results, merger_.own_bytes()}),
                     [this](absl::Status granted) { return granted.ok() ? TakePiece() : granted; });
    }
    if (piece_.empty()) {
      memory().ReleaseMessage();
      Read(Expect::kAnySize);
      return absl::OkStatus();
    }
    return Work(
        static_cast<int64_t>(piece_.size()),
        [this]() -> absl::StatusOr<bool> {
          ABSL_RETURN_IF_ERROR(merger_.Take(piece_));
          return !piece_.empty() && !MustReserve();
        },
        [this] { return TakePiece(); });
  }

  absl::Status OnInputEnd() override {
    if (index_ < 0) return Call::OnInputEnd();
    ABSL_RETURN_IF_ERROR(merger_.EndState());
    return Work(
        merger_.format()->size(),
        [this]() -> absl::StatusOr<bool> {
          Accumulator& accumulator = merger_.accumulator();
          return goal_ == Goal::kResults ? accumulator.Finish() : accumulator.Save();
        },
        [this] { return SendResults(); });
  }

  // Calls `turn`, which goes over about `bytes` in all, until it gives false, and then `step`.
  template <typename Turn, typename Next>
  absl::Status Work(int64_t bytes, Turn turn, Next step) {
    auto timed = [this, turn] {
      const Clock::time_point start = Clock::now();
      absl::StatusOr<bool> more = turn();
      compute_seconds_ += Seconds(Clock::now() - start);
      return more;
    };
    if (bytes > kQuickStateBytes) {
      OffloadTurns(timed, step);
      return absl::OkStatus();
    }
    for (bool more = true; more;) {
      ABSL_ASSIGN_OR_RETURN(more, timed());
    }
    return step();
  }

  absl::Status SendResults() {
    Outcome outcome{.results = merger_.accumulator().TakeResults(),
                    .compute_seconds = compute_seconds_};
    v1::ReduceStreamResponse head;
    OutcomeHeadToProto(outcome, *head.mutable_response());
    TellPhases(*head.mutable_response()->mutable_phases());
    const StateFormat& format = *merger_.format();
    for (const Op op : format.query().reduction.ops) head.mutable_response()->add_ops(ToProto(op));
    // The reply may wait long for its reader, and the states need not.
    const int64_t freed = merger_.own_bytes() + (goal_ == Goal::kResults ? format.size() : 0);
    merger_ = {};
    memory().Release(freed);
    return writer_.Start(head, std::move(outcome.results));
  }

  absl::Status OnSent() override { return writer_.SendNext(); }

  const Goal goal_;
  StateMerger merger_;
  // Of the state that is being read.
  int64_t index_ = -1;
  absl::Cord piece_;
  bool reserved_ = false;
  double compute_seconds_ = 0;
  PieceWriter writer_{*this};
};

}  // namespace

std::shared_ptr<Call> NewMerge(const CallSite& site) {
  return std::make_shared<StatesCall>(site, StatesCall::Goal::kState);
}

std::shared_ptr<Call> NewFinish(const CallSite& site) {
  return std::make_shared<StatesCall>(site, StatesCall::Goal::kResults);
}

}  // namespace sumac::server
