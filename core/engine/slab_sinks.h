// What becomes of slabs once their values are decoded: they are folded, streamed or copied.

#ifndef SUMAC_CORE_ENGINE_SLAB_SINKS_H_
#define SUMAC_CORE_ENGINE_SLAB_SINKS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/query/query.h"

namespace sumac {

// The work on one slab. The slabs of a pile keep their order by a count, their *progress*: none
// goes beyond the one before it.
class SlabWork {
 public:
  static constexpr int64_t kComplete = INT64_MAX;

  virtual ~SlabWork() = default;

  // One turn, which takes the progress no further than `allowed`.
  virtual absl::Status Advance(int64_t allowed) = 0;

  int64_t progress() const { return progress_; }
  // What must be allowed for another turn to be of use.
  int64_t needed() const { return needed_; }
  // In a course of shared slabs, how many turns could be taken at once beside those under way.
  virtual int64_t spare() const { return 0; }

 protected:
  std::atomic<int64_t> progress_ = 0;
  std::atomic<int64_t> needed_ = 0;
};

// The work on different slabs may run at once.
class SlabSink {
 public:
  static absl::StatusOr<std::unique_ptr<SlabSink>> Create(const ResolvedQuery& query);
  // For a course whose sink waits. Gives each slab to `take`, once it has had those before it in
  // its pile. It has no results.
  using Take = std::function<absl::Status(const Slab&, std::span<const std::byte>)>;
  static std::unique_ptr<SlabSink> HandingTo(Take take);
  // The most that the first allocates while the work on `slabs` is under way, results included.
  static int64_t MemoryNeeded(const ResolvedQuery& query, int64_t slabs);

  virtual ~SlabSink() = default;

  // `values` has the slab's part of each feed. The slabs of a pile share `pile`, which is empty at
  // first. The arguments outlive the result.
  virtual absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& slab,
                                                          std::span<const std::byte> values,
                                                          Buffer& pile) = 0;

  // Once all work is complete.
  virtual std::vector<Tensor> TakeResults() = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_SINKS_H_
