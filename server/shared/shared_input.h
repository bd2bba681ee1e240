// Elements that a caller has left in shared memory.

#ifndef SUMAC_SERVER_SHARED_SHARED_INPUT_H_
#define SUMAC_SERVER_SHARED_SHARED_INPUT_H_

#include "absl/status/statusor.h"
#include "core/query/block.h"
#include "server/shared/shared_folder.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// The block of a tensor that has `shared`. Unless `in_place`, its elements can only be copied out,
// for work that must find them unchanged when it looks again.
absl::StatusOr<Block> SharedBlock(SharedFolder& folder, const v1::Tensor& tensor, bool in_place);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_SHARED_INPUT_H_
