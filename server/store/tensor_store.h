// The tensors and accumulators that callers keep on the server, by space and name.

#ifndef SUMAC_SERVER_STORE_TENSOR_STORE_H_
#define SUMAC_SERVER_STORE_TENSOR_STORE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/engine/memory_budget.h"
#include "core/tensor/source.h"
#include "core/tensor/tensor.h"
#include "server/access/caller.h"

namespace sumac::server {

class Accumulation;

struct StoredSize {
  int64_t bytes = 0;
  // What is on a GPU counts against its owner's limit, but not against the store's.
  Device device = Device::kCpu;
};

// A share of the store's limit and of its owner's, which goes back with the last pointer to it.
// Whoever takes it grows `memory` to match.
struct StoreRoom {
  explicit StoreRoom(MemoryBudget& budget) : memory(budget) {}

  Reservation memory;
};

// It keeps its room until its last user lets go of it, so deleting or replacing it disturbs no
// reduction.
struct Stored {
  enum Kind : uint8_t { kTensor, kAccumulator };

  Kind kind() const { return accumulation == nullptr ? kTensor : kAccumulator; }

  std::shared_ptr<const Caller> owner;
  std::string name;
  std::string version;
  std::optional<Clock::time_point> expiry;
  // Before what it stands for, so that it is given back after that is freed.
  std::shared_ptr<StoreRoom> room;

  // Of a tensor.
  TensorSpec spec;
  std::optional<Decoding> decoding;
  Device device = Device::kCpu;
  std::shared_ptr<const Source> source;

  std::shared_ptr<Accumulation> accumulation;
};

// Thread-safe. Outlives its entries. Never evicts. Calls reach it through their Grant.
class TensorStore {
 public:
  static constexpr size_t kMaxNameBytes = 1024;

  TensorStore(MemoryBudget& budget, int64_t limit);

  // Fails with ResourceExhausted if the store is full, or the owner's share of it.
  absl::StatusOr<std::shared_ptr<StoreRoom>> TakeRoom(const Caller& owner, StoredSize size);

  // Takes room for an entry that nobody sees yet. The caller fills it, and publishes or drops it.
  // Fails with InvalidArgument for a bad name, AlreadyExists, or as TakeRoom does.
  absl::StatusOr<std::shared_ptr<Stored>> Begin(std::shared_ptr<const Caller> owner,
                                                const std::string& name, StoredSize size,
                                                bool overwrite);

  // Gives the entry its version and makes it visible. A `ttl` of zero is for ever. Fails with
  // AlreadyExists if another has taken the name meanwhile.
  absl::Status Publish(const std::shared_ptr<Stored>& entry, Clock::duration ttl, bool overwrite);

  // Fails with NotFound, or FailedPrecondition if `version` is neither empty nor the entry's.
  absl::StatusOr<std::shared_ptr<const Stored>> Find(std::string_view space, std::string_view name,
                                                     std::string_view version) const;

  // Fails as Find does.
  absl::Status Delete(std::string_view space, std::string_view name, std::string_view version = {});

  // At most `count` entries whose names come after `after`, in the order of their names.
  std::vector<std::shared_ptr<const Stored>> List(std::string_view space, Stored::Kind kind,
                                                  std::string_view after, size_t count) const;

  // Frees the entries whose time is up. They are invisible even before.
  void Expire();

  // Of host memory; includes puts under way, and deleted entries that are still in use.
  int64_t bytes() const { return bytes_; }

 private:
  // The space and the name. In the containers they are the entry's own.
  using Key = std::pair<std::string_view, std::string_view>;
  using Entries = std::map<Key, std::shared_ptr<const Stored>>;

  // Freeing an entry may run the code of calls that wait for memory, so `removed` outlives the
  // lock.
  void Remove(Entries::const_iterator entry, Entries& removed);
  Entries::const_iterator FindLive(Key key) const;
  absl::StatusOr<Entries::const_iterator> FindVersion(Key key, std::string_view version) const;

  MemoryBudget& budget_;
  const int64_t limit_;
  // Bounds the memory of names and shapes, which tensors without elements would not.
  const int64_t max_count_;
  // Random, so that a version from another replica or an earlier run is never taken for one of
  // ours.
  const uint64_t instance_;
  // Raised under the lock, and lowered without it, as are the values of `bytes_by_owner_`.
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> count_ = 0;

  mutable std::mutex mutex_;
  std::map<std::string, std::atomic<int64_t>> bytes_by_owner_ ABSL_GUARDED_BY(mutex_);
  uint64_t puts_ ABSL_GUARDED_BY(mutex_) = 0;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  // Those of them that expire, the soonest first.
  std::set<std::pair<Clock::time_point, Key>> expiries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_TENSOR_STORE_H_
