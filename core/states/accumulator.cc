#include "core/states/accumulator.h"

#include <algorithm>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/sweep/finisher.h"

namespace sumac {
namespace {

constexpr int64_t kCheckedInTurn = 512 << 10;

}  // namespace

Accumulator::Accumulator(std::shared_ptr<const StateFormat> format, Buffer bytes)
    : format_(std::move(format)), bytes_(std::move(bytes)) {
  for (const StateFormat::Section& section : format_->sections()) {
    kernels_.push_back(cpu::FindStateKernel(section.kind, section.dtype));
    std::fill(StatesAt(kernels_.size() - 1, section.count), bytes_.data() + section.end,
              std::byte{0});
  }
}

absl::StatusOr<Accumulator> Accumulator::Create(std::shared_ptr<const StateFormat> format) {
  ABSL_ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(format->size()));
  return Accumulator(std::move(format), std::move(bytes));
}

std::byte* Accumulator::StatesAt(size_t section, int64_t output) {
  const StateFormat::Section& place = format_->sections()[section];
  return bytes_.data() + place.start + output * place.state_size;
}

absl::Status Accumulator::BeginPart(int64_t reduced) {
  if (reduced > kMostReducedInState - reduced_) {
    return absl::InvalidArgumentError(
        absl::StrCat("a state holds at most ", kMostReducedInState,
                     " elements for each result, and these have more"));
  }
  if (reduced > format_->whole_reduced() - reduced_) {
    return absl::InvalidArgumentError(
        absl::StrCat("the states have at least ", reduced_ + reduced,
                     " elements for each result, but whole_shape has ", format_->whole_reduced(),
                     "; give each part once"));
  }
  reduced_ += reduced;
  ++parts_;
  return absl::OkStatus();
}

void Accumulator::Add(size_t section, int64_t first, int64_t count, const std::byte* states) {
  const cpu::StateKernel& kernel = kernels_[section];
  if (parts_ > 1) return kernel.merge(states, count, StatesAt(section, first));
  std::copy_n(states, count * kernel.state_size, StatesAt(section, first));
}

bool Accumulator::Save() {
  if (done_ == 0) format_->WriteHead(reduced_, bytes_.data());
  const int64_t end = bytes_.size() - kStateChecksumBytes;
  const int64_t size = std::min(kCheckedInTurn, end - done_);
  checksum_ = ExtendChecksum(checksum_, bytes_.span().subspan(done_, size));
  done_ += size;
  if (done_ < end) return true;
  std::memcpy(bytes_.data() + end, &checksum_, sizeof checksum_);
  results_.push_back({{DType::kUint8, {format_->size()}}, std::move(bytes_)});
  return false;
}

absl::StatusOr<bool> Accumulator::FinishSweep() {
  const Plan& plan = format_->plan();
  sweep::Tallies tallies;
  int64_t widest = 1;
  for (const Tally& tally : plan.sweep->tallies) {
    tallies.push_back(StatesAt(tallies.size(), done_ * tally.width));
    widest = std::max(widest, tally.width);
  }
  const int64_t count = std::min(DivideUp(kStatesInTurn, widest), plan.outputs - done_);
  ABSL_RETURN_IF_ERROR(sweep::Finish(plan, tallies, done_, count, results_));
  done_ += count;
  return done_ < plan.outputs;
}

absl::StatusOr<bool> Accumulator::Finish() {
  const Plan& plan = format_->plan();
  if (results_.empty()) {
    ABSL_ASSIGN_OR_RETURN(results_, AllocateResults(plan));
  }
  const auto arg = std::ranges::find_if(plan.results, IsArg, &ResultPlan::op);
  if (reduced_ == 0 && arg != plan.results.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "ops has ", OpName(arg->op), ", which has no answer, since the states hold no elements"));
  }
  if (plan.sweep != nullptr) return FinishSweep();
  const int64_t count = std::min(kStatesInTurn, plan.outputs - done_);
  for (size_t i = 0; i < results_.size(); ++i) {
    const ResultPlan& result = plan.results[i];
    Finishing finishing = result.finishing;
    finishing.reduced = reduced_;
    const std::byte* nans = result.nan_count < 0 ? nullptr : StatesAt(result.nan_count, done_);
    std::byte* const out = results_[i].data.data() + done_ * SizeOf(result.spec.dtype);
    if (!kernels_[result.state].finish(StatesAt(result.state, done_), nans, count, finishing,
                                       out)) {
      return DoesNotFitError(result);
    }
  }
  done_ += count;
  return done_ < plan.outputs;
}

}  // namespace sumac
