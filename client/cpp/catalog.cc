// Client's methods for what a server holds and is: stored tensors, files, information and health.

#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/inputs.h"
#include "client/cpp/rpc.h"
#include "client/cpp/streams.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac {
namespace {

using Stub = v1::ReducerService::Stub;

absl::StatusOr<StoredInfo> StoredInfoFromProto(const v1::StoredTensorInfo& message) {
  StoredInfo info{
      .name = message.name(), .version = message.version(), .decoding = DecodingIn(message)};
  ABSL_ASSIGN_OR_RETURN(info.spec, SpecFromProto(message));
  ABSL_ASSIGN_OR_RETURN(info.device, DeviceFromProto(message.device()));
  if (message.has_expires_in_seconds()) info.expires_in_seconds = message.expires_in_seconds();
  return info;
}

absl::StatusOr<TensorSpec> FileSpecFromProto(const v1::FileTensorInfo& message) {
  if (!message.unreadable_reason().empty()) {
    return absl::InvalidArgumentError(message.unreadable_reason());
  }
  TensorSpec spec{.shape = {message.shape().begin(), message.shape().end()}};
  ABSL_ASSIGN_OR_RETURN(spec.dtype, DTypeFromProto(message.dtype(), "dtype"));
  ABSL_RETURN_IF_ERROR(CheckSpec(spec));
  return spec;
}

FileEntry FileEntryFromProto(const v1::FileTensorInfo& message) {
  FileEntry entry = {message.name(), FileSpecFromProto(message)};
  if (message.dimensions_size() + message.attributes_size() + message.chunk_shape_size() > 0 ||
      message.has_decoding()) {
    entry.description = std::make_shared<Description>(DescriptionFromProto(message));
  }
  if (message.stored_dtype() != v1::DTYPE_UNSPECIFIED) {
    if (const auto dtype = DTypeFromProto(message.stored_dtype(), "stored_dtype"); dtype.ok())
      entry.stored_dtype = *dtype;
  }
  return entry;
}

ServerInfo ServerInfoFromProto(const v1::GetServerInfoResponse& message) {
  const v1::ServerLimits& limits = message.limits();
  ServerInfo info{.version = message.version(),
                  .simd_target = message.simd_target(),
                  .threads = message.threads(),
                  .limits = {.max_message_bytes = limits.max_message_bytes(),
                             .memory_limit_bytes = limits.memory_limit_bytes(),
                             .store_limit_bytes = limits.store_limit_bytes(),
                             .max_rank = limits.max_rank(),
                             .max_ops = limits.max_ops(),
                             .max_batch_items = limits.max_batch_items(),
                             .stream_idle_timeout_seconds = limits.stream_idle_timeout_seconds()},
                  .has_data_root = message.has_data_root(),
                  .mounts = {message.mounts().begin(), message.mounts().end()},
                  .shared_memory = message.shared_memory(),
                  .why_no_gpu = message.why_no_gpu()};
  for (const v1::GpuInfo& gpu : message.gpus()) {
    info.gpus.push_back({.index = gpu.index(),
                         .name = gpu.name(),
                         .up = gpu.up(),
                         .memory_bytes = gpu.memory_bytes(),
                         .store_limit_bytes = gpu.store_limit_bytes(),
                         .stored_bytes = gpu.stored_bytes(),
                         .fault = gpu.fault()});
  }
  for (int i = 0; i < message.ops_size(); ++i) {
    if (const auto op = OpFromProto(message.ops(i)); op.ok()) info.ops.push_back(*op);
  }
  for (int i = 0; i < message.known_ops_size(); ++i) {
    if (const auto op = OpFromProto(message.known_ops(i)); op.ok()) info.known_ops.push_back(*op);
  }
  for (int i = 0; i < message.dtypes_size(); ++i) {
    if (const auto dtype = DTypeFromProto(message.dtypes(i), "dtypes"); dtype.ok()) {
      info.dtypes.push_back(*dtype);
    }
  }
  return info;
}

// Asks for a listing, and again if the server has withheld a dtype that we know. An older server
// withholds none, and would refuse `known_dtypes`.
template <class Prepare, class Request>
auto AskForListing(const Call& call, Prepare prepare, Request& request) {
  auto response = Unary(call, prepare, request);
  if (!response.ok() || response->withheld_dtypes().empty() || !request.known_dtypes().empty()) {
    return response;
  }
  for (const DType dtype : kKnownDTypes) request.add_known_dtypes(ToProto(dtype));
  return Unary(call, prepare, request);
}

absl::Status DeleteTensor(const Call& call, std::string_view name, std::string_view version) {
  ABSL_RETURN_IF_ERROR(CheckText("name", name));
  ABSL_RETURN_IF_ERROR(CheckText("version", version));
  v1::DeleteTensorRequest request;
  request.set_name(name);
  request.set_version(version);
  return Unary(call, &Stub::PrepareAsyncDeleteTensor, request).status();
}

absl::StatusOr<StoredInfo> PutTensor(const Call& call, std::string_view name, const PutOptions& put,
                                     v1::PutTensorRequest head, SentTensors sent) {
  ABSL_RETURN_IF_ERROR(CheckText("name", name));
  head.set_name(name);
  head.set_device(ToProto(put.device));
  head.set_overwrite(put.overwrite);
  head.set_ttl_seconds(put.ttl.count());
  SetDecoding(put.decoding, head);
  ABSL_ASSIGN_OR_RETURN(const auto response, StreamPut(call, head, sent));
  return StoredInfoFromProto(response.info());
}

}  // namespace

absl::StatusOr<StoredInfo> Client::Put(std::string_view name, const TensorView& tensor,
                                       const PutOptions& put, const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckView(tensor));
  v1::PutTensorRequest head;
  SpecToProto(tensor.spec, *head.mutable_tensor());
  return PutTensor(Call(*connection_, options, Call::Route::kOneServer), name, put, std::move(head),
                   std::array{&tensor});
}

absl::StatusOr<StoredInfo> Client::PutFromServer(std::string_view name,
                                                 const ServerElements& elements,
                                                 const PutOptions& put,
                                                 const CallOptions& options) const {
  v1::PutTensorRequest head;
  ABSL_RETURN_IF_ERROR(InputToProto(elements, *head.mutable_source()));
  return PutTensor(Call(*connection_, options, Call::Route::kOneServer), name, put, std::move(head),
                   {});
}

absl::StatusOr<Elements> Client::Get(const ServerElements& elements,
                                     const CallOptions& options) const {
  v1::GetTensorRequest request;
  ABSL_RETURN_IF_ERROR(InputToProto(elements, request));
  const Call call(*connection_, options,
                  request.has_stored() ? Call::Route::kOneServer : Call::Route::kHealthyServers);
  const int64_t expected = call.usual_result_bytes();
  ABSL_ASSIGN_OR_RETURN(
      Elements fetched,
      call.Sharing(expected > kLeastSharedBytes, true, [&](std::shared_ptr<SharedFolder> folder) {
        return StreamGet(call, request, Loan(std::move(folder), 0, expected));
      }));
  call.NoteResults({&fetched.tensor, 1});
  return fetched;
}

absl::Status Client::Delete(std::string_view name, const CallOptions& options) const {
  return DeleteTensor(Call(*connection_, options, Call::Route::kOneServer), name, "");
}

absl::Status Client::DeleteVersion(const StoredInput& tensor, const CallOptions& options) const {
  if (tensor.version.empty()) {
    return absl::InvalidArgumentError("version is empty; to delete any version, call Delete");
  }
  return DeleteTensor(Call(*connection_, options, Call::Route::kOneServer), tensor.name,
                      tensor.version);
}

absl::StatusOr<std::vector<StoredInfo>> Client::List(const CallOptions& options) const {
  const Call call(*connection_, options, Call::Route::kOneServer);
  std::vector<StoredInfo> tensors;
  v1::ListTensorsRequest request;
  do {
    ABSL_ASSIGN_OR_RETURN(const auto page,
                          AskForListing(call, &Stub::PrepareAsyncListTensors, request));
    for (const v1::StoredTensorInfo& tensor : page.tensors()) {
      ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), StoredInfoFromProto(tensor));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return tensors;
}

absl::StatusOr<std::vector<FileEntry>> Client::DescribeFile(std::string_view path,
                                                            const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckText("path", path));
  v1::DescribeFileRequest request;
  request.set_path(path);
  const Call call(*connection_, options);
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        AskForListing(call, &Stub::PrepareAsyncDescribeFile, request));
  call.PassOnWarnings(response);
  std::vector<FileEntry> entries;
  for (const v1::FileTensorInfo& tensor : response.tensors()) {
    entries.push_back(FileEntryFromProto(tensor));
  }
  return entries;
}

absl::StatusOr<FileEntry> Client::DescribeTensor(const FileInput& tensor,
                                                 const CallOptions& options) const {
  v1::DescribeFileRequest request;
  ABSL_RETURN_IF_ERROR(InputToProto(tensor, *request.mutable_tensor()));
  const Call call(*connection_, options);
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        AskForListing(call, &Stub::PrepareAsyncDescribeFile, request));
  call.PassOnWarnings(response);
  if (response.tensors_size() != 1)
    return absl::InternalError("the server's reply has not one tensor");
  FileEntry entry = FileEntryFromProto(response.tensors(0));
  ABSL_RETURN_IF_ERROR(entry.spec.status());
  return entry;
}

absl::StatusOr<ServerInfo> Client::GetServerInfo(const CallOptions& options) const {
  const Call call(*connection_, options);
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        Unary(call, &Stub::PrepareAsyncGetServerInfo, v1::GetServerInfoRequest()));
  return ServerInfoFromProto(response);
}

// The two wrappers have the wire form of the health service's messages. Compiling health.proto here
// would clash with the copy that a program using this library may have.
absl::StatusOr<bool> Client::IsServing(const CallOptions& options) const {
  using google::protobuf::Int32Value;
  using google::protobuf::StringValue;
  constexpr int kServing = 1;

  const Call call(*connection_, options, Call::Route::kOneServer);
  grpc::TemplatedGenericStub<StringValue, Int32Value> stub(call.channel());
  const StringValue whole_server;
  Rpc rpc(call);
  auto check = stub.PrepareUnaryCall(rpc.context(), "/grpc.health.v1.Health/Check", whole_server,
                                     rpc.queue());
  ABSL_ASSIGN_OR_RETURN(const Int32Value state, RunUnary(rpc, std::move(check)));
  return state.value() == kServing;
}

}  // namespace sumac
