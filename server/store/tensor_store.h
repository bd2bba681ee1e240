// Tensors that callers have put, by name.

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

namespace sumac::server {

// It counts against the store's limit and the budget until its last user lets go of it, so deleting
// or replacing it disturbs no reduction.
struct StoredTensor {
  explicit StoredTensor(MemoryBudget& budget) : memory(budget) {}

  std::string name;
  std::string version;
  TensorSpec spec;
  std::optional<Decoding> decoding;
  Device device = Device::kCpu;
  std::optional<Clock::time_point> expiry;
  // Before `source`, so that it is given back after the elements are freed.
  Reservation memory;
  std::shared_ptr<const Source> source;
};

// Thread-safe. Outlives its tensors. Never evicts.
class TensorStore {
 public:
  static constexpr size_t kMaxNameBytes = 1024;

  TensorStore(MemoryBudget& budget, int64_t limit);

  // Takes room for a tensor that nobody sees yet. The caller grows its `memory`, gives it a
  // `source`, and publishes or drops it. Fails with InvalidArgument for a bad name, AlreadyExists,
  // or ResourceExhausted if the store is full. A tensor on a GPU takes none of the limit.
  absl::StatusOr<std::shared_ptr<StoredTensor>> Begin(const std::string& name,
                                                      const TensorSpec& spec, Device device,
                                                      bool overwrite);

  // Gives the tensor its version and makes it visible. A `ttl` of zero is for ever. Fails with
  // AlreadyExists if another put has taken the name meanwhile.
  absl::Status Publish(const std::shared_ptr<StoredTensor>& tensor, Clock::duration ttl,
                       bool overwrite);

  // Fails with NotFound, or FailedPrecondition if `version` is neither empty nor the tensor's.
  absl::StatusOr<std::shared_ptr<const StoredTensor>> Find(std::string_view name,
                                                           std::string_view version) const;

  // Fails as Find does.
  absl::Status Delete(std::string_view name, std::string_view version = {});

  // At most `count` tensors whose names come after `after`, in the order of their names.
  std::vector<std::shared_ptr<const StoredTensor>> List(std::string_view after, size_t count) const;

  // Frees the tensors whose time is up. They are invisible even before.
  void Expire();

  // Of host memory; includes puts under way, and deleted tensors that are still in use.
  int64_t bytes() const { return bytes_; }

 private:
  using Tensors = std::map<std::string, std::shared_ptr<const StoredTensor>, std::less<>>;

  // Freeing a tensor may run the code of calls that wait for memory, so `removed` outlives the
  // lock.
  void Remove(Tensors::const_iterator tensor, Tensors& removed);
  Tensors::const_iterator FindLive(std::string_view name) const;
  absl::StatusOr<Tensors::const_iterator> FindVersion(std::string_view name,
                                                      std::string_view version) const;

  MemoryBudget& budget_;
  const int64_t limit_;
  // Bounds the memory of names and shapes, which tensors without elements would not.
  const int64_t max_count_;
  // Random, so that a version from another replica or an earlier run is never taken for one of
  // ours.
  const uint64_t instance_;
  // Raised under the lock, and lowered when a tensor is destroyed.
  std::atomic<int64_t> bytes_ = 0;
  std::atomic<int64_t> count_ = 0;

  // Guards the rest.
  mutable std::mutex mutex_;
  uint64_t puts_ ABSL_GUARDED_BY(mutex_) = 0;
  Tensors tensors_ ABSL_GUARDED_BY(mutex_);
  // Those of them that expire, the soonest first. The names are the tensors' own.
  std::set<std::pair<Clock::time_point, std::string_view>> expiries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_TENSOR_STORE_H_
