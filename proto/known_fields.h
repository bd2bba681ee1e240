// Refuses fields that this build does not know, so that an old server never ignores a new option.

#ifndef SUMAC_PROTO_KNOWN_FIELDS_H_
#define SUMAC_PROTO_KNOWN_FIELDS_H_

#include "absl/status/status.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

// Each fails with InvalidArgument, giving the path and the number of an unknown field at any depth.
// Unknown enum values are refused where they are converted.
absl::Status CheckKnownFields(const v1::ReduceRequest& message);
absl::Status CheckKnownFields(const v1::ReduceStreamRequest& message);
absl::Status CheckKnownFields(const v1::StatePiece& message);
absl::Status CheckKnownFields(const v1::PutTensorRequest& message);
absl::Status CheckKnownFields(const v1::GetTensorRequest& message);
absl::Status CheckKnownFields(const v1::CreateAccumulatorRequest& message);
absl::Status CheckKnownFields(const v1::OpenAccumulatorRequest& message);
absl::Status CheckKnownFields(const v1::ContributeRequest& message);
absl::Status CheckKnownFields(const v1::ReadAccumulatorRequest& message);
absl::Status CheckKnownFields(const v1::DeleteTensorRequest& message);
absl::Status CheckKnownFields(const v1::ListTensorsRequest& message);
absl::Status CheckKnownFields(const v1::DescribeFileRequest& message);
absl::Status CheckKnownFields(const v1::GetServerInfoRequest& message);

// Does not look into the batch's requests, each of which fails alone.
absl::Status CheckKnownFields(const v1::ReduceBatchRequest& message);

}  // namespace sumac

#endif  // SUMAC_PROTO_KNOWN_FIELDS_H_
