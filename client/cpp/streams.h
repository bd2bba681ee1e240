// Internal. Sends a tensor's elements and gathers results, piece by piece.

#ifndef SUMAC_CLIENT_CPP_STREAMS_H_
#define SUMAC_CLIENT_CPP_STREAMS_H_

#include <span>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "client/cpp/pieces.h"

namespace sumac {

// Runs ReduceStream. `sent` are the operands and the input whose elements follow `request`.
absl::StatusOr<Outcome> StreamReduce(const Call& call, const v1::ReduceRequest& request,
                                     SentTensors sent, Loan loan);

// Runs Merge or Finish, as `prepare` says.
using PrepareStates = decltype(&v1::ReducerService::Stub::PrepareAsyncMerge);
absl::StatusOr<Finished> StreamStates(const Call& call, PrepareStates prepare,
                                      std::span<const StateView> states);

// Runs GetTensor.
absl::StatusOr<Elements> StreamGet(const Call& call, v1::GetTensorRequest request, Loan loan);

// Runs PutTensor. `sent` is empty if the server reads the elements itself.
absl::StatusOr<v1::PutTensorResponse> StreamPut(const Call& call, const v1::PutTensorRequest& head,
                                                SentTensors sent);

// Run CreateAccumulator, Contribute and ReadAccumulator. The last fills `head`.
absl::StatusOr<v1::CreateAccumulatorResponse> StreamCreate(const Call& call,
                                                           const v1::CreateAccumulatorRequest& head,
                                                           SentTensors sent);
absl::StatusOr<v1::ContributeResponse> StreamContribution(const Call& call,
                                                          const v1::ContributeRequest& head,
                                                          SentTensors sent);
absl::StatusOr<Outcome> StreamRead(const Call& call, const v1::ReadAccumulatorRequest& request,
                                   v1::ReduceResponse& head);

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_STREAMS_H_
