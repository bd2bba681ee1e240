// Internal. Sends a tensor's elements and gathers results, piece by piece.

#ifndef SUMAC_CLIENT_CPP_STREAMS_H_
#define SUMAC_CLIENT_CPP_STREAMS_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "client/cpp/connection.h"

namespace sumac {

// Fails with InvalidArgument for a bad spec, or elements without a source.
absl::Status CheckView(const TensorView& tensor);

// The bytes of `tensor` from `offset` on, for a message's `data`.
absl::StatusOr<absl::Cord> ReadPiece(const TensorView& tensor, int64_t offset, int64_t size,
                                     const CallOptions& options);

// Runs ReduceStream. `sent` are the operands and the input whose elements follow `head`.
absl::StatusOr<Outcome> StreamReduce(const Call& call, const v1::ReduceRequest& head,
                                     std::span<const TensorView* const> sent);

// Runs Merge or Finish, as `prepare` says.
using PrepareStates = decltype(&v1::ReducerService::Stub::PrepareAsyncMerge);
absl::StatusOr<Finished> StreamStates(const Call& call, PrepareStates prepare,
                                      std::span<const StateView> states);

// Runs GetTensor.
absl::StatusOr<Elements> StreamGet(const Call& call, const v1::GetTensorRequest& request);

// Runs PutTensor. `input` is null if the server reads the elements itself.
absl::StatusOr<v1::PutTensorResponse> StreamPut(const Call& call, const v1::PutTensorRequest& head,
                                                const TensorView* input);

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_STREAMS_H_
