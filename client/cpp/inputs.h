// Internal. Names, in a message, an input that is on the server.

#ifndef SUMAC_CLIENT_CPP_INPUTS_H_
#define SUMAC_CLIENT_CPP_INPUTS_H_

#include "absl/status/status.h"
#include "client/cpp/types.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

// Each fails with InvalidArgument for text that is not UTF-8.
absl::Status InputToProto(const StoredInput& stored, v1::StoredTensor& message);
absl::Status InputToProto(const FileInput& file, v1::FileTensor& message);
absl::Status InputToProto(const ServerElements& elements, v1::GetTensorRequest& message);

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_INPUTS_H_
