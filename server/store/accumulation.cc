#include "server/store/accumulation.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/storage/messages.h"

namespace sumac::server {
namespace {

// A node of the set, and a string's block.
constexpr int64_t kBytesBesideId = 96;
constexpr int64_t kLeastRoomForIds = 1024;

int64_t BytesOfId(const std::string& id) { return kBytesBesideId + std::ssize(id); }

std::string Called(std::string_view name) {
  return name.empty() ? "the tensor" : absl::StrCat("the tensor ", Quoted(name));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Totals>> Totals::Of(std::vector<NamedTotal> all) {
  auto totals = std::make_shared<Totals>();
  totals->all_ = std::move(all);
  for (const auto& [name, total] : totals->all_) {
    if (!totals->places_.emplace(name, totals->places_.size()).second) {
      return absl::InvalidArgumentError(absl::StrCat(Called(name), " comes twice"));
    }
    totals->step_ends_.push_back(totals->steps() + total.steps());
  }
  return totals;
}

absl::StatusOr<std::vector<size_t>> Totals::PlacesOf(std::span<const std::string> names) const {
  std::vector<size_t> places;
  std::vector<bool> seen(all_.size());
  for (const std::string& name : names) {
    const auto found = places_.find(name);
    if (found == places_.end() || seen[found->second]) {
      return absl::InvalidArgumentError(absl::StrCat(
          Called(name), name.empty() ? " without a name" : "",
          found == places_.end() ? " was not in the first contribution" : " comes twice"));
    }
    seen[places.emplace_back(found->second)] = true;
  }
  if (places.size() == all_.size()) return places;
  const auto missing = std::ranges::find(seen, false) - seen.begin();
  return absl::InvalidArgumentError(
      absl::StrCat(Called(all_[missing].name), " is missing, which the first contribution had"));
}

std::pair<size_t, int64_t> Totals::Locate(int64_t step) const {
  const size_t place = std::ranges::upper_bound(step_ends_, step) - step_ends_.begin();
  return {place, step - (place == 0 ? 0 : step_ends_[place - 1])};
}

absl::StatusOr<std::string> Accumulation::IdKey(std::string_view id, std::string_view caller) {
  if (id.empty() || id.size() > kMostIdBytes || id.find('\0') != id.npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("id has ", id.size(), " bytes; give each contribution one of 1 to ",
                     kMostIdBytes, " that are not zero, so that a repeated call counts once"));
  }
  return absl::StrCat(id, std::string_view("\0", 1), caller);
}

Accumulation::Accumulation(Question question, TensorStore& store,
                           std::shared_ptr<const Caller> owner)
    : question_(std::move(question)),
      store_(store),
      owner_(std::move(owner)),
      figures_{.bytes = question_.bytes()} {}

Accumulation::Figures Accumulation::figures() const {
  const std::lock_guard lock(mutex_);
  return figures_;
}

bool Accumulation::Has(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  return ids_.contains(id);
}

std::shared_ptr<Totals> Accumulation::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

absl::Status Accumulation::MakeRoomForIds(int64_t more) {
  const int64_t lacking = figures_.id_bytes + more - room_for_ids_;
  if (lacking <= 0) return absl::OkStatus();
  const int64_t bytes = std::max({lacking, kLeastRoomForIds, room_for_ids_ / 8});
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<StoreRoom> room, store_.TakeRoom(*owner_, {bytes}));
  // It cannot wait in a turn, and is within the store's limit.
  room->memory.Overdraw(bytes);
  room->memory.Pin();
  room_for_ids_ += bytes;
  const std::lock_guard lock(mutex_);
  rooms_.push_back(std::move(room));
  figures_.bytes += bytes;
  return absl::OkStatus();
}

absl::Status Accumulation::MakeTotals(const Contribution& first, Reservation& paying,
                                      int64_t prepaid) {
  int64_t bytes = 0;
  for (size_t i = 0; i < first.names.size(); ++i) {
    bytes = CappedSum({bytes, RunningTotal::BytesFor(first.addends[i]), kBytesBesideTotal,
                       std::ssize(first.names[i])});
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<StoreRoom> room, store_.TakeRoom(*owner_, {bytes}));
  paying.MoveTo(room->memory, std::min(bytes, prepaid));
  if (bytes > prepaid) {
    ABSL_RETURN_IF_ERROR(room->memory.Charge(bytes - prepaid));
  }
  std::vector<NamedTotal> all;
  for (size_t i = 0; i < first.names.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(RunningTotal total,
                          RunningTotal::For(first.addends[i], question_.reduction()));
    all.push_back({first.names[i], std::move(total)});
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Totals> totals, Totals::Of(std::move(all)));
  room->memory.Pin();
  const std::lock_guard lock(mutex_);
  rooms_.push_back(std::move(room));
  figures_.bytes += bytes;
  totals_ = std::move(totals);
  return absl::OkStatus();
}

absl::StatusOr<Steps> Accumulation::Add(Turnstile::Pass pass, Contribution contribution,
                                        Reservation& paying, int64_t prepaid) {
  if (ids_.size() == kMostIds) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the accumulator has ", kMostIds, " contributions, which is the most; start another"));
  }
  if (!std::isfinite(figures_.total_weight + contribution.weight)) {
    return absl::InvalidArgumentError("weight makes the total weight overflow; use smaller ones");
  }
  ABSL_RETURN_IF_ERROR(MakeRoomForIds(BytesOfId(contribution.id)));
  // Totals that have just been made pass the checks below.
  if (totals_ == nullptr) {
    ABSL_RETURN_IF_ERROR(MakeTotals(contribution, paying, prepaid));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> places, totals_->PlacesOf(contribution.names));
  std::vector<Addend> addends(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const auto& [name, total] = totals_->all()[places[i]];
    ABSL_RETURN_IF_ERROR(total.CheckFits(contribution.addends[i])).SetPrepend()
        << Called(name) << " ";
    addends[places[i]] = std::move(contribution.addends[i]);
  }

  for (size_t i = 0; i < addends.size(); ++i) totals_->all()[i].total.BeginAdding(addends[i]);
  const std::lock_guard lock(mutex_);
  ++figures_.contributions;
  figures_.total_weight += contribution.weight;
  figures_.id_bytes += BytesOfId(contribution.id);
  ids_.insert(std::move(contribution.id));
  return Steps{totals_->steps(),
               [totals = totals_, addends = std::move(addends), weight = contribution.weight,
                pass = std::move(pass)](int64_t step) {
                 const auto [place, within] = totals->Locate(step);
                 totals->all()[place].total.Add(addends[place], weight, within);
                 return absl::OkStatus();
               }};
}

absl::Status Accumulation::Restore(std::shared_ptr<Totals> totals, std::set<std::string> ids,
                                   double total_weight, int64_t paid_bytes) {
  int64_t id_bytes = 0;
  for (const std::string& id : ids) id_bytes += BytesOfId(id);
  ABSL_RETURN_IF_ERROR(MakeRoomForIds(id_bytes));
  figures_ = {std::ssize(ids), total_weight, figures_.bytes - question_.bytes() + paid_bytes,
              id_bytes};
  totals_ = std::move(totals);
  ids_ = std::move(ids);
  return absl::OkStatus();
}

}  // namespace sumac::server
