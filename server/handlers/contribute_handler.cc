// Contribute: gathers the tensors, makes an addend of each, and then waits for its turn to add
// them.

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/storage/messages.h"
#include "proto/datasets.h"
#include "server/handlers/gathering_call.h"
#include "server/handlers/job_runner.h"
#include "server/store/accumulation.h"

namespace sumac::server {
namespace {

class ContributeCall final : public GatheringCall<v1::ContributeRequest> {
 public:
  using GatheringCall::GatheringCall;

 private:
  Accumulation& accumulation() const { return *entry_->accumulation; }
  const Question& question() const { return accumulation().question(); }

  absl::Status OnHead() override {
    const v1::StoredTensor& named = head_.accumulator();
    record().NoteInput(absl::StrCat("accumulator ", named.name(), ", id ", head_.id()));
    ABSL_ASSIGN_OR_RETURN(entry_, grant().FindAccumulator(named.name(), named.version()));
    ABSL_ASSIGN_OR_RETURN(added_.id, Accumulation::IdKey(head_.id(), grant().caller().name));
    if (accumulation().Has(added_.id)) return Answer(false);
    added_.weight = head_.has_weight() ? head_.weight() : 1;
    ABSL_RETURN_IF_ERROR(question().CheckWeight(added_.weight));
    ABSL_RETURN_IF_ERROR(ReadNames());
    known_ = accumulation().totals();
    if (known_ != nullptr) {
      ABSL_ASSIGN_OR_RETURN(places_, known_->PlacesOf(added_.names));
    }
    for (const v1::NamedTensor& tensor : head_.tensors()) {
      ABSL_RETURN_IF_ERROR(Named(tensor, Expect(tensor)));
    }
    // All at once, since senders that each held a part would wait for each other.
    return Reserve(CappedSum({intake_.bytes(), prepaid_}), [this](absl::Status granted) {
      if (absl::IsResourceExhausted(granted)) {
        return absl::ResourceExhaustedError(absl::StrCat(
            granted.message(), ". A contribution is held whole, beside the accumulator"));
      }
      return granted.ok() ? Gather() : granted;
    });
  }

  absl::Status ReadNames() {
    if (head_.tensors().empty()) return absl::InvalidArgumentError("tensors is empty; give one");
    for (const v1::NamedTensor& tensor : head_.tensors()) {
      if (tensor.name().size() > TensorStore::kMaxNameBytes ||
          (tensor.name().empty() && head_.tensors_size() > 1)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "each of several tensors needs a name of 1 to ", TensorStore::kMaxNameBytes, " bytes"));
      }
      added_.names.push_back(tensor.name());
    }
    return absl::OkStatus();
  }

  static absl::Status Named(const v1::NamedTensor& tensor, const absl::Status& status) {
    if (status.ok() || tensor.name().empty() || absl::IsUnavailable(status)) return status;
    return {status.code(), absl::StrCat(Quoted(tensor.name()), ": ", status.message())};
  }

  absl::Status Expect(const v1::NamedTensor& tensor) {
    std::optional<size_t>& number = numbers_.emplace_back();
    if (!tensor.has_tensor()) {
      if (tensor.has_source() && !tensor.has_decoding() && !tensor.source().has_output())
        return absl::OkStatus();
      return absl::InvalidArgumentError(
          "set tensor, or else source, which takes no output and has a decoding of its own");
    }
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(tensor.tensor()));
    if (head_.tensors_size() == 1) record().NoteSpec(spec);
    if (IsStreamed(tensor)) number = intake_.Expect(spec);
    if (known_ == nullptr) {
      const bool sums = question().SumsElementsOf(spec, tensor.has_decoding());
      prepaid_ = CappedSum({prepaid_, sums ? RunningTotal::BytesForElements(spec) : 0,
                            2 * Accumulation::kBytesBesideTotal});
    }
    return absl::OkStatus();
  }

  absl::Status OnGathered() override { return NextTensor(); }

  const v1::NamedTensor& current() const {
    return head_.tensors(static_cast<int>(added_.addends.size()));
  }

  // A job reports in a later step, so these two never nest.
  absl::Status NextTensor() {
    while (added_.addends.size() < added_.names.size()) {
      const v1::NamedTensor& tensor = current();
      const std::optional<size_t> number = numbers_[added_.addends.size()];
      if (!number) {
        copying_ = true;
        return tensor.has_source() ? runner_.RunCopy(tensor.source())
                                   : runner_.RunCopy(tensor.tensor());
      }
      Tensor elements = intake_.TakeTensor(*number);
      if (!IsAddend(elements.spec, tensor.has_decoding()))
        return Reduce(std::move(elements), DecodingIn(tensor));
      added_.addends.push_back({std::move(elements)});
    }
    WaitFor(Waiting::kForTurn);
    accumulation().turnstile().Enter(
        Resume([this](Turnstile::Pass pass) { return OnTurn(std::move(pass)); }));
    return absl::OkStatus();
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    const v1::NamedTensor& tensor = current();
    if (!outcome.ok()) return Named(tensor, outcome.status());
    Tensor& result = outcome->results.front();
    if (!std::exchange(copying_, false)) {
      memory().Release(reduced_bytes_);
      ABSL_ASSIGN_OR_RETURN(added_.addends.emplace_back(), Addend::OfState(std::move(result.data)));
      return NextTensor();
    }
    std::optional<Decoding> decoding =
        tensor.has_source() ? runner_.decoding() : DecodingIn(tensor);
    if (!IsAddend(result.spec, decoding.has_value()))
      return Reduce(std::move(result), std::move(decoding));
    added_.addends.push_back({std::move(result)});
    return NextTensor();
  }

  // That of the current tensor, unless this contribution may be the first.
  const RunningTotal* KnownTotal() const {
    return known_ == nullptr ? nullptr : &known_->all()[places_[added_.addends.size()]].total;
  }

  // Whether the elements themselves are. If they are of a wrong kind, their total will say so.
  bool IsAddend(const TensorSpec& spec, bool decoded) const {
    const RunningTotal* const total = KnownTotal();
    if (total == nullptr) return question().SumsElementsOf(spec, decoded);
    return total->format() == nullptr && !decoded;
  }

  absl::Status Reduce(Tensor elements, std::optional<Decoding> decoding) {
    reduced_bytes_ = numbers_[added_.addends.size()] ? 0 : elements.data.size();
    const Block input = {.spec = elements.spec,
                         .source = std::make_shared<MemorySource>(std::move(elements.data)),
                         .decoding = std::move(decoding)};
    const RunningTotal* const total = KnownTotal();
    if (total != nullptr && total->format() == nullptr) {
      return Named(current(),
                   absl::InvalidArgumentError(
                       "it may have missing or packed values, and the first contribution "
                       "could not; give that one an empty decoding"));
    }
    const bool weighs = total != nullptr ? total->format()->plan().sweep->has[kWeights]
                                         : head_.has_weight() || question().CanWeigh(input);
    if (!weighs && added_.weight != 1) {
      return Named(current(),
                   absl::InvalidArgumentError(
                       "a weight would change the dtype of a result, or an op takes none; "
                       "give the first contribution a weight too, or give none any"));
    }
    const std::optional<double> weight = weighs ? std::optional(added_.weight) : std::nullopt;
    return runner_.Run(input, question().For(input, weight), question().device());
  }

  absl::Status OnTurn(Turnstile::Pass pass) {
    WaitFor(Waiting::kForNothing);
    runner_.CloseFile();
    ABSL_RETURN_IF_ERROR(grant().FindAccumulator(entry_->name, entry_->version).status());
    if (accumulation().Has(added_.id)) return Answer(false);
    const bool overtaken = known_ == nullptr && accumulation().totals() != nullptr;
    absl::StatusOr<Steps> steps =
        accumulation().Add(std::move(pass), std::move(added_), memory().reservation(), prepaid_);
    // It was prepared as a first one, and might have fitted otherwise.
    if (overtaken && absl::IsInvalidArgument(steps.status())) {
      return absl::UnavailableError(
          absl::StrCat("busy: another contribution came first, and ", steps.status().message()));
    }
    ABSL_RETURN_IF_ERROR(steps.status());
    OffloadInParallel(steps->count, std::move(steps->run), [this] { return Answer(true); });
    return absl::OkStatus();
  }

  absl::Status Answer(bool counted) {
    v1::ContributeResponse response;
    response.set_counted(counted);
    TellPhases(*response.mutable_phases());
    return Reply(response);
  }

  std::shared_ptr<const Stored> entry_;
  // The totals as they were at the start, and the place of each tensor among them.
  std::shared_ptr<Totals> known_;
  std::vector<size_t> places_;
  // What is reserved for the totals, if there are none yet.
  int64_t prepaid_ = 0;
  // Of each tensor in the intake, if it is streamed.
  std::vector<std::optional<size_t>> numbers_;
  Contribution added_;
  // Whether the runner is fetching elements, and else what is freed once it has reduced them.
  bool copying_ = false;
  int64_t reduced_bytes_ = 0;
  JobRunner runner_{*this, [this](auto outcome) { return OnOutcome(std::move(outcome)); },
                    JobRunner::kSeveral};
};

}  // namespace

std::shared_ptr<Call> NewContribute(const CallSite& site) {
  return std::make_shared<ContributeCall>(site);
}

}  // namespace sumac::server
