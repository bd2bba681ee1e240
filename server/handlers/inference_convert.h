// Converts between the Open Inference Protocol's messages and ours.

#ifndef SUMAC_SERVER_HANDLERS_INFERENCE_CONVERT_H_
#define SUMAC_SERVER_HANDLERS_INFERENCE_CONVERT_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/ops/op.h"
#include "core/tensor/tensor.h"
#include "inference/inference.pb.h"
#include "server/shared/named_regions.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

inline constexpr char kInputName[] = "x";
inline constexpr char kOutputName[] = "y";
// Every model has this one version.
inline constexpr char kModelVersion[] = "1";

// The op of that name. Fails with NotFound, also for a version that is neither empty nor ours.
absl::StatusOr<Op> FindModel(std::string_view name, std::string_view version);

// Such as "FP32". Empty for a dtype that the protocol lacks, which none of its inputs leads to.
std::string_view DatatypeName(DType dtype);

using RegionFinder = absl::FunctionRef<absl::StatusOr<NamedRegion>(const std::string& name)>;

// Shares raw elements, and copies none. Fails with InvalidArgument, naming the field, for whatever
// it does not understand: ignoring an option could give a wrong answer.
absl::StatusOr<v1::ReduceRequest> ToReduceRequest(const inference::CordInferRequest& request,
                                                  RegionFinder find_region);

// Takes over the result's elements.
inference::CordInferResponse ToInferResponse(const inference::CordInferRequest& request,
                                             Tensor result);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_INFERENCE_CONVERT_H_
