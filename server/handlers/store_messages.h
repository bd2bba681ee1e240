// What the messages about stored tensors and accumulators have in common.

#ifndef SUMAC_SERVER_HANDLERS_STORE_MESSAGES_H_
#define SUMAC_SERVER_HANDLERS_STORE_MESSAGES_H_

#include "absl/status/statusor.h"
#include "server/store/tensor_store.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// Fails with InvalidArgument.
absl::StatusOr<Clock::duration> TtlFromSeconds(double seconds);

void Describe(const Stored& tensor, v1::StoredTensorInfo& info);
void Describe(const Stored& accumulator, v1::AccumulatorInfo& info);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_STORE_MESSAGES_H_
