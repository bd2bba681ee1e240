// The handlers: each makes the Call for one RPC.

#ifndef SUMAC_SERVER_HANDLERS_HANDLERS_H_
#define SUMAC_SERVER_HANDLERS_HANDLERS_H_

#include <algorithm>
#include <memory>

#include "absl/status/status_macros.h"
#include "proto/convert.h"
#include "proto/known_fields.h"
#include "server/transport/call.h"

namespace sumac::server {

// A call whose messages are `Request`s with no unknown field.
template <typename Request>
class CallOf : public Call {
 public:
  using Call::Call;

 protected:
  // `request` stays until the next message is read.
  virtual absl::Status OnRequest(Request& request) = 0;

  Request request_;

 private:
  google::protobuf::Message& inbox() final { return request_; }

  absl::Status OnMessage() final {
    ABSL_RETURN_IF_ERROR(CheckKnownFields(request_));
    return OnRequest(request_);
  }
};

// Whether a listing must keep `dtype` from its caller, who could fail on one that it does not know.
// If so, says that in the response.
template <typename Request, typename Response>
bool Withhold(DType dtype, const Request& request, Response& response) {
  const v1::Dtype value = ToProto(dtype);
  if (std::ranges::count(kAllDTypes, dtype) + std::ranges::count(request.known_dtypes(), value) >
      0) {
    return false;
  }
  if (std::ranges::count(response.withheld_dtypes(), value) == 0)
    response.add_withheld_dtypes(value);
  return true;
}

// sumac.v1.ReducerService
std::shared_ptr<Call> NewReduce(const CallSite& site);
std::shared_ptr<Call> NewReduceStream(const CallSite& site);
std::shared_ptr<Call> NewReduceBatch(const CallSite& site);
std::shared_ptr<Call> NewMerge(const CallSite& site);
std::shared_ptr<Call> NewFinish(const CallSite& site);
std::shared_ptr<Call> NewPutTensor(const CallSite& site);
std::shared_ptr<Call> NewGetTensor(const CallSite& site);
std::shared_ptr<Call> NewCreateAccumulator(const CallSite& site);
std::shared_ptr<Call> NewOpenAccumulator(const CallSite& site);
std::shared_ptr<Call> NewContribute(const CallSite& site);
std::shared_ptr<Call> NewReadAccumulator(const CallSite& site);
std::shared_ptr<Call> NewDeleteTensor(const CallSite& site);
std::shared_ptr<Call> NewListTensors(const CallSite& site);
std::shared_ptr<Call> NewDescribeFile(const CallSite& site);
std::shared_ptr<Call> NewGetServerInfo(const CallSite& site);

// inference.GRPCInferenceService
std::shared_ptr<Call> NewServerLive(const CallSite& site);
std::shared_ptr<Call> NewServerReady(const CallSite& site);
std::shared_ptr<Call> NewModelReady(const CallSite& site);
std::shared_ptr<Call> NewServerMetadata(const CallSite& site);
std::shared_ptr<Call> NewModelMetadata(const CallSite& site);
std::shared_ptr<Call> NewModelConfig(const CallSite& site);
std::shared_ptr<Call> NewModelInfer(const CallSite& site);
std::shared_ptr<Call> NewSystemSharedMemoryRegister(const CallSite& site);
std::shared_ptr<Call> NewSystemSharedMemoryStatus(const CallSite& site);
std::shared_ptr<Call> NewSystemSharedMemoryUnregister(const CallSite& site);

// grpc.reflection.v1.ServerReflection
std::shared_ptr<Call> NewServerReflectionInfo(const CallSite& site);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_HANDLERS_H_
