// What an accumulator holds: its question, a running total for each name, and the ids that it has
// counted.
//
// A contribution is received and reduced apart, in its call's memory. Only then does it take its
// turn, in which it is checked and added. Nothing can fail after the check, so it counts whole or
// not at all, and readers, who take turns too, never see a part of one.

#ifndef SUMAC_SERVER_STORE_ACCUMULATION_H_
#define SUMAC_SERVER_STORE_ACCUMULATION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "core/states/running_total.h"
#include "server/store/question.h"
#include "server/store/tensor_store.h"
#include "server/store/turnstile.h"

namespace sumac::server {

struct NamedTotal {
  std::string name;
  RunningTotal total;
};

// The totals, in the order of the first contribution. Only their values ever change.
class Totals {
 public:
  // Fails with InvalidArgument if two have one name.
  static absl::StatusOr<std::shared_ptr<Totals>> Of(std::vector<NamedTotal> all);

  std::span<NamedTotal> all() { return all_; }
  // Where each of `names` is among them. Fails with InvalidArgument unless those are just theirs.
  absl::StatusOr<std::vector<size_t>> PlacesOf(std::span<const std::string> names) const;

  // Of all together.
  int64_t steps() const { return step_ends_.empty() ? 0 : step_ends_.back(); }
  // The place of a step's total, and its number within that.
  std::pair<size_t, int64_t> Locate(int64_t step) const;

 private:
  std::vector<NamedTotal> all_;
  std::map<std::string_view, size_t> places_;
  std::vector<int64_t> step_ends_;
};

struct Contribution {
  // As IdKey makes it.
  std::string id;
  double weight = 1;
  // One of each for every tensor.
  std::vector<std::string> names;
  std::vector<Addend> addends;
};

// Work whose steps may run at once, and that keeps all that it uses.
struct Steps {
  int64_t count = 0;
  absl::AnyInvocable<absl::Status(int64_t) const> run;
};

// Thread-safe. A method that takes a pass is for whoever has the turn.
class Accumulation {
 public:
  static constexpr size_t kMostIds = 1'000'000;
  static constexpr size_t kMostIdBytes = 128;
  // What a total takes beside its values.
  static constexpr int64_t kBytesBesideTotal = 2048;

  // An id as a caller's own: the id, a zero byte, and their name. Fails with InvalidArgument.
  static absl::StatusOr<std::string> IdKey(std::string_view id, std::string_view caller);

  // Its room is charged to `owner`, beyond the question's.
  Accumulation(Question question, TensorStore& store, std::shared_ptr<const Caller> owner);

  const Question& question() const { return question_; }
  Turnstile& turnstile() { return *turnstile_; }

  struct Figures {
    int64_t contributions = 0;
    double total_weight = 0;
    // Of the store, and of that for the ids.
    int64_t bytes = 0;
    int64_t id_bytes = 0;
  };
  Figures figures() const;
  bool Has(const std::string& id) const;
  // Null before the first contribution.
  std::shared_ptr<Totals> totals() const;

  // Counts it, and gives the work that adds it, all of which must be done. The first one pays for
  // the totals with `prepaid`, as far as that goes. On a failure nothing has changed.
  absl::StatusOr<Steps> Add(Turnstile::Pass pass, Contribution contribution, Reservation& paying,
                            int64_t prepaid);

  const std::set<std::string>& ids(const Turnstile::Pass& /*pass*/) const { return ids_; }

  // Before its first use. `totals` may be null. Their values and the question are in `paid_bytes`.
  absl::Status Restore(std::shared_ptr<Totals> totals, std::set<std::string> ids,
                       double total_weight, int64_t paid_bytes);

 private:
  absl::Status MakeRoomForIds(int64_t more);
  absl::Status MakeTotals(const Contribution& first, Reservation& paying, int64_t prepaid);

  const Question question_;
  TensorStore& store_;
  const std::shared_ptr<const Caller> owner_;
  const std::shared_ptr<Turnstile> turnstile_ = std::make_shared<Turnstile>();

  // These change only in a turn, and so that may read them without the lock.
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<StoreRoom>> rooms_;
  std::shared_ptr<Totals> totals_;
  std::set<std::string> ids_;
  Figures figures_;
  int64_t room_for_ids_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_ACCUMULATION_H_
