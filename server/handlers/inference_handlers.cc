// The Open Inference Protocol's RPCs. ModelInfer runs as Reduce does, through a JobRunner.

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/plan/plan.h"
#include "server/handlers/handlers.h"
#include "server/handlers/inference_convert.h"
#include "server/handlers/job_runner.h"

namespace sumac::server {
namespace {

constexpr char kPlatform[] = "sumac";
// A bound on the bytes of a reply beside its id and its result.
constexpr int64_t kEnvelopeBytes = 96;

absl::StatusOr<NamedRegion> FindRegion(const Call& call, const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call.grant().SharedMemory());
  return space->names.Find(name);
}

// This protocol's callers look for a result only where they asked for it.
absl::Status UnusedOutputError(const TensorSpec& result, int64_t offered) {
  if (result.bytes() <= offered) {
    return absl::ResourceExhaustedError("the folder of shared memory has no room for the result");
  }
  return absl::InvalidArgumentError(absl::StrCat("outputs[0] has shared_memory_byte_size ", offered,
                                                 ", and the result takes ", result.bytes()));
}

class ModelInferCall final : public Call {
 public:
  using Call::Call;

 private:
  google::protobuf::Message& inbox() override { return request_; }

  absl::Status OnMessage() override {
    ABSL_ASSIGN_OR_RETURN(
        reduce_, ToReduceRequest(request_, std::bind_front(&FindRegion, std::cref(*this))));
    const int64_t room =
        runtime().flags.max_message_size - kEnvelopeBytes - std::ssize(request_.id());
    return runner_.Run(reduce_, std::max<int64_t>(room, 0));
  }

  absl::Status OnOutcome(absl::StatusOr<Outcome> outcome) {
    if (!outcome.ok()) return outcome.status();
    if (reduce_.has_output() && !runner_.used_output()) {
      return UnusedOutputError(outcome->results.front().spec, reduce_.output().size());
    }
    memory().ReleaseMessage();
    ABSL_RETURN_IF_ERROR(Reply(ToInferResponse(request_, std::move(outcome->results.front()))));
    // The reply may wait long for its reader, and the input need not.
    request_ = {};
    reduce_.Clear();
    return absl::OkStatus();
  }

  inference::CordInferRequest request_;
  v1::ReduceRequest reduce_;
  JobRunner runner_{*this, std::bind_front(&ModelInferCall::OnOutcome, this)};
};

absl::Status Answer(const Call& /*call*/, const inference::ServerLiveRequest& /*request*/,
                    inference::ServerLiveResponse& response) {
  response.set_live(true);
  return absl::OkStatus();
}

absl::Status Answer(const Call& call, const inference::ServerReadyRequest& /*request*/,
                    inference::ServerReadyResponse& response) {
  response.set_ready(call.runtime().serving);
  return absl::OkStatus();
}

absl::Status Answer(const Call& call, const inference::ModelReadyRequest& request,
                    inference::ModelReadyResponse& response) {
  response.set_ready(call.runtime().serving && FindModel(request.name(), request.version()).ok());
  return absl::OkStatus();
}

absl::Status Answer(const Call& call, const inference::ServerMetadataRequest& /*request*/,
                    inference::ServerMetadataResponse& response) {
  response.set_name(kPlatform);
  response.set_version(SUMAC_VERSION);
  response.add_extensions("model_configuration");
  response.add_extensions("parameters");
  if (call.grant().SharedMemory().ok()) response.add_extensions("system_shared_memory");
  return absl::OkStatus();
}

// The protocol cannot say "any dtype, any rank", so a model is described by one call: a vector of
// FP32, with no parameters. This gives the dtype of its result, which is a scalar.
absl::StatusOr<DType> DescribedResult(std::string_view name, std::string_view version) {
  ABSL_ASSIGN_OR_RETURN(const Op op, FindModel(name, version));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan({DType::kFloat32, {1}}, {.ops = {op}}));
  return plan.results.at(0).spec.dtype;
}

// perf_analyzer sizes an output's shared memory by its description, and a scalar's would not hold
// the result of a call that names axes.
bool DescribesAnySize(const Call& call) { return call.grant().SharedMemory().ok(); }

absl::Status Answer(const Call& call, const inference::ModelMetadataRequest& request,
                    inference::ModelMetadataResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const DType result, DescribedResult(request.name(), request.version()));
  auto& input = *response.add_inputs();
  input.set_name(kInputName);
  input.set_datatype(DatatypeName(DType::kFloat32));
  input.add_shape(-1);
  auto& output = *response.add_outputs();
  output.set_name(kOutputName);
  output.set_datatype(DatatypeName(result));
  if (DescribesAnySize(call)) output.add_shape(-1);
  response.set_name(request.name());
  response.add_versions(kModelVersion);
  response.set_platform(kPlatform);
  return absl::OkStatus();
}

// `max_batch_size` stays 0: no dimension is a batch's.
absl::Status Answer(const Call& call, const inference::ModelConfigRequest& request,
                    inference::ModelConfigResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const DType result, DescribedResult(request.name(), request.version()));
  inference::ModelConfig& config = *response.mutable_config();
  inference::ModelInput& input = *config.add_input();
  input.set_name(kInputName);
  input.set_data_type(inference::TYPE_FP32);
  input.add_dims(-1);
  inference::ModelOutput& output = *config.add_output();
  output.set_name(kOutputName);
  if (DescribesAnySize(call)) output.add_dims(-1);
  inference::DataType type = inference::TYPE_INVALID;
  if (inference::DataType_Parse(absl::StrCat("TYPE_", DatatypeName(result)), &type))
    output.set_data_type(type);
  config.set_name(request.name());
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  return absl::OkStatus();
}

absl::Status Answer(const Call& call, const inference::SystemSharedMemoryRegisterRequest& request,
                    inference::SystemSharedMemoryRegisterResponse& /*response*/) {
  ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call.grant().SharedMemory());
  return space->names.Register(*space->folder, request.name(),
                               {request.key(), static_cast<int64_t>(request.offset()),
                                static_cast<int64_t>(request.byte_size())});
}

absl::Status Answer(const Call& call, const inference::SystemSharedMemoryStatusRequest& request,
                    inference::SystemSharedMemoryStatusResponse& response) {
  ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call.grant().SharedMemory());
  std::map<std::string, NamedRegion> regions;
  if (request.name().empty()) {
    regions = space->names.All();
  } else {
    ABSL_ASSIGN_OR_RETURN(regions[request.name()], space->names.Find(request.name()));
  }
  for (const auto& [name, region] : regions) {
    auto& status = (*response.mutable_regions())[name];
    status.set_name(name);
    status.set_key(region.key);
    status.set_offset(region.offset);
    status.set_byte_size(region.size);
  }
  return absl::OkStatus();
}

absl::Status Answer(const Call& call, const inference::SystemSharedMemoryUnregisterRequest& request,
                    inference::SystemSharedMemoryUnregisterResponse& /*response*/) {
  ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call.grant().SharedMemory());
  space->names.Unregister(request.name());
  return absl::OkStatus();
}

// A call that is answered at once.
template <typename Request, typename Response>
class QuestionCall final : public Call {
 public:
  using Call::Call;

 private:
  google::protobuf::Message& inbox() override { return request_; }

  absl::Status OnMessage() override {
    Response response;
    ABSL_RETURN_IF_ERROR(Answer(*this, request_, response));
    return Reply(response);
  }

  Request request_;
};

}  // namespace

std::shared_ptr<Call> NewServerLive(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ServerLiveRequest, inference::ServerLiveResponse>>(site);
}

std::shared_ptr<Call> NewServerReady(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ServerReadyRequest, inference::ServerReadyResponse>>(site);
}

std::shared_ptr<Call> NewModelReady(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ModelReadyRequest, inference::ModelReadyResponse>>(site);
}

std::shared_ptr<Call> NewServerMetadata(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ServerMetadataRequest, inference::ServerMetadataResponse>>(site);
}

std::shared_ptr<Call> NewModelMetadata(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ModelMetadataRequest, inference::ModelMetadataResponse>>(site);
}

std::shared_ptr<Call> NewModelConfig(const CallSite& site) {
  return std::make_shared<
      QuestionCall<inference::ModelConfigRequest, inference::ModelConfigResponse>>(site);
}

std::shared_ptr<Call> NewModelInfer(const CallSite& site) {
  return std::make_shared<ModelInferCall>(site);
}

std::shared_ptr<Call> NewSystemSharedMemoryRegister(const CallSite& site) {
  return std::make_shared<QuestionCall<inference::SystemSharedMemoryRegisterRequest,
                                       inference::SystemSharedMemoryRegisterResponse>>(site);
}

std::shared_ptr<Call> NewSystemSharedMemoryStatus(const CallSite& site) {
  return std::make_shared<QuestionCall<inference::SystemSharedMemoryStatusRequest,
                                       inference::SystemSharedMemoryStatusResponse>>(site);
}

std::shared_ptr<Call> NewSystemSharedMemoryUnregister(const CallSite& site) {
  return std::make_shared<QuestionCall<inference::SystemSharedMemoryUnregisterRequest,
                                       inference::SystemSharedMemoryUnregisterResponse>>(site);
}

}  // namespace sumac::server
