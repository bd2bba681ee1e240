#include "server/shared/shared_output.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/tensor/box.h"
#include "proto/regions.h"

namespace sumac::server {
namespace {

constexpr int64_t kTurnBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::optional<SharedOutput>> SharedOutput::For(SharedFolder& folder,
                                                              const v1::SharedBytes& offered,
                                                              const ResolvedQuery& query) {
  SharedOutput output;
  ABSL_ASSIGN_OR_RETURN(output.region_, folder.Open(offered.region(), /*writable=*/true));
  ABSL_RETURN_IF_ERROR(output.region_->CheckRange("output", offered.offset(), offered.size()));
  int64_t size = 0;
  for (const TensorSpec& result : query.results) {
    const int64_t start = DivideUp(size, kOutputAlignment) * kOutputAlignment;
    if (result.bytes() > offered.size() - start) return std::nullopt;
    output.offsets_.push_back(offered.offset() + start);
    size = start + result.bytes();
  }
  output.end_ = offered.offset() + size;
  if (!output.region_->Allocate(offered.offset(), size)) return std::nullopt;
  return output;
}

void SharedOutput::Direct(ResolvedQuery& query) const {
  if (query.completion.changes_results() || offsets_.front() % kOutputAlignment != 0) return;
  for (size_t i = 0; i < query.plan.results.size(); ++i) {
    query.plan.results[i].destination = {region_, PlaceOf(i)};
  }
}

bool SharedOutput::FillsSlowly(const std::vector<Tensor>& results) const {
  int64_t bytes = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].data.data() != PlaceOf(i)) bytes += results[i].data.size();
  }
  return bytes > kTurnBytes;
}

absl::StatusOr<bool> SharedOutput::Fill(std::vector<Tensor>& results) {
  for (; next_ < results.size(); ++next_, copied_ = 0) {
    Buffer& data = results[next_].data;
    if (data.data() != PlaceOf(next_) && copied_ < data.size()) {
      const int64_t size = std::min(kTurnBytes, data.size() - copied_);
      std::copy_n(data.data() + copied_, size, PlaceOf(next_) + copied_);
      copied_ += size;
      return true;
    }
    data = {};
  }
  ABSL_RETURN_IF_ERROR(region_->CheckIntact(end_));
  return false;
}

void SharedOutput::Describe(v1::ReduceResponse& response) const {
  for (int i = 0; i < response.results_size(); ++i) {
    v1::SharedElements& place = *response.mutable_results(i)->mutable_shared();
    place.set_region(region_->name());
    place.set_offset(offsets_[i]);
  }
}

}  // namespace sumac::server
