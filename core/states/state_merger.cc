#include "core/states/state_merger.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/states/state_checks.h"

namespace sumac {
namespace {

constexpr int64_t kTurnBytes = 256 << 10;

template <class... Parts>
absl::Status Fault(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace

absl::Status StateMerger::Named(const absl::Status& fault) const {
  if (fault.ok()) return fault;
  return Fault("state ", ended_states_, " ", fault.message());
}

absl::Status StateMerger::Take(absl::Cord& bytes) {
  if (format_ != nullptr && !accumulator_) {
    ABSL_ASSIGN_OR_RETURN(accumulator_, Accumulator::Create(format_));
  }
  for (const int64_t end = taken_ + kTurnBytes; !bytes.empty() && taken_ < end;) {
    if (field_ == Field::kNothing) {
      return Named(Fault("has more bytes after its end, at ", taken_, "; give each state apart"));
    }
    const std::string_view fragment = *bytes.chunk_begin();
    const size_t size = std::min(fragment.size(), run_.size() - filled_);
    std::memcpy(&run_[filled_], fragment.data(), size);
    if (field_ != Field::kChecksum) checksum_ = ExtendChecksum(checksum_, {&run_[filled_], size});
    bytes.RemovePrefix(size);
    filled_ += size;
    taken_ += static_cast<int64_t>(size);
    if (filled_ < run_.size()) continue;
    ABSL_RETURN_IF_ERROR(Named(UseRun()));
    if (format_ != nullptr && !accumulator_) break;
  }
  return absl::OkStatus();
}

absl::Status StateMerger::UseRun() {
  if (field_ == Field::kPrefix) {
    ABSL_ASSIGN_OR_RETURN(const int64_t head_bytes, StateHeadBytes(run_));
    field_ = Field::kHead;
    run_.resize(head_bytes);
    return absl::OkStatus();
  }
  if (field_ == Field::kHead) return UseHead();
  if (!std::exchange(begun_, true)) {
    ABSL_RETURN_IF_ERROR(accumulator_->BeginPart(reduced_)).SetPrepend() << "is one too many: ";
  }
  if (field_ == Field::kStates) return UseStates();
  if (field_ == Field::kPadding) {
    ExpectBody();
    return absl::OkStatus();
  }
  Expect(Field::kNothing, kStateChecksumBytes);
  if (std::memcmp(&checksum_, run_.data(), sizeof checksum_) == 0) return absl::OkStatus();
  return Fault("is damaged: its checksum is wrong");
}

absl::Status StateMerger::UseHead() {
  ABSL_ASSIGN_OR_RETURN(const StateHead head, ReadStateHead(run_));
  if (format_ == nullptr || head.json != format_->json()) {
    absl::StatusOr<StateQuery> query = StateQuery::FromJson(head.json);
    if (!query.ok()) return Fault("has a query that this server lacks: ", query.status().message());
    if (format_ == nullptr) {
      format_ = std::make_shared<StateFormat>(*std::move(query));
    } else if (const std::string difference = query->DifferenceFrom(format_->query());
               !difference.empty()) {
      return Fault("is of another query than state 0: it has ", difference);
    }
  }
  reduced_ = head.reduced;
  ExpectBody();
  return absl::OkStatus();
}

absl::Status StateMerger::UseStates() {
  const StateFormat::Section& section = format_->sections()[section_];
  if (!AdmitStates(*format_, section, reduced_, run_)) {
    return Fault("is damaged: it holds a value that no elements could have given");
  }
  const int64_t count = std::ssize(run_) / section.state_size;
  accumulator_->Add(section_, output_, count, run_.data());
  output_ += count;
  ExpectBody();
  return absl::OkStatus();
}

void StateMerger::Expect(Field field, int64_t bytes) {
  field_ = field;
  run_.resize(bytes);
  filled_ = 0;
}

void StateMerger::ExpectBody() {
  while (section_ < format_->sections().size()) {
    const auto [kind, dtype, size, count, start, end] = format_->sections()[section_];
    if (output_ < count) {
      return Expect(Field::kStates, std::min(kStatesInTurn, count - output_) * size);
    }
    ++section_;
    output_ = 0;
    if (const int64_t padding = end - start - count * size; padding > 0) {
      return Expect(Field::kPadding, padding);
    }
  }
  Expect(Field::kChecksum, kStateChecksumBytes);
}

absl::Status StateMerger::EndState() {
  if (field_ == Field::kPrefix) {
    ABSL_RETURN_IF_ERROR(Named(CheckStateMagic({run_.data(), filled_})));
  }
  if (field_ != Field::kNothing) {
    return Named(Fault(taken_ == 0 ? "is empty" : absl::StrCat("is cut short, at byte ", taken_)));
  }
  ++ended_states_;
  taken_ = 0;
  checksum_ = 0;
  section_ = 0;
  begun_ = false;
  Expect(Field::kPrefix, kStatePrefixBytes);
  return absl::OkStatus();
}

}  // namespace sumac
