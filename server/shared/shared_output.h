// The shared memory that a caller has offered for the results of one request.

#ifndef SUMAC_SERVER_SHARED_SHARED_OUTPUT_H_
#define SUMAC_SERVER_SHARED_SHARED_OUTPUT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/query/query.h"
#include "server/shared/shared_folder.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// Not thread-safe. Its methods are called in the order in which they stand here.
class SharedOutput {
 public:
  // Nothing if the query's results do not fit.
  static absl::StatusOr<std::optional<SharedOutput>> For(SharedFolder& folder,
                                                         const v1::SharedBytes& offered,
                                                         const ResolvedQuery& query);

  // Has the query write its results straight to their places, if it can.
  void Direct(ResolvedQuery& query) const;

  // Copies some more of the results that lie elsewhere, and frees them. Each call is one turn.
  // Gives false once all are in their places, and fails if the region has not stayed whole.
  absl::StatusOr<bool> Fill(std::vector<Tensor>& results);
  // Whether that has much to copy.
  bool FillsSlowly(const std::vector<Tensor>& results) const;

  // Says where each result is.
  void Describe(v1::ReduceResponse& response) const;

 private:
  std::byte* PlaceOf(size_t result) const { return region_->data() + offsets_[result]; }

  std::shared_ptr<const Region> region_;
  std::vector<int64_t> offsets_;
  int64_t end_ = 0;
  // The result that is being copied, and how far.
  size_t next_ = 0;
  int64_t copied_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_SHARED_OUTPUT_H_
