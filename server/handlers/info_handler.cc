// GetServerInfo.

#include "core/ops/descriptor.h"
#include "proto/convert.h"
#include "proto/regions.h"
#include "server/handlers/handlers.h"

namespace sumac::server {
namespace {

// The first bytes of a region, which only a server that shares it can know.
absl::StatusOr<std::string> Proof(SharedFolder& folder, const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const auto region, folder.Open(name, /*writable=*/true));
  ABSL_RETURN_IF_ERROR(region->CheckRange("shared_probe", 0, kProofBytes));
  return std::string(reinterpret_cast<const char*>(region->data()), kProofBytes);
}

class GetServerInfoCall final : public CallOf<v1::GetServerInfoRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::GetServerInfoRequest& request) override {
    const Engine& engine = *runtime().engine;
    v1::GetServerInfoResponse response;
    response.set_version(SUMAC_VERSION);
    response.set_simd_target(engine.simd_target());
    response.set_threads(engine.threads());
    for (const std::string& name : grant().MountNames()) {
      name.empty() ? response.set_has_data_root(true) : response.add_mounts(name);
    }
    for (const Op op : kAllOps) response.add_ops(ToProto(op));
    for (const Op op : kKnownOps) response.add_known_ops(ToProto(op));
    for (const DType dtype : kKnownDTypes) response.add_dtypes(ToProto(dtype));
    for (const GpuInfo& gpu : engine.gpus()) {
      v1::GpuInfo& info = *response.add_gpus();
      info.set_index(gpu.index);
      info.set_name(gpu.name);
      info.set_up(gpu.up);
      info.set_memory_bytes(gpu.memory_bytes);
      info.set_store_limit_bytes(gpu.store_limit_bytes);
      info.set_stored_bytes(gpu.stored_bytes);
      info.set_fault(gpu.fault);
    }
    response.set_why_no_gpu(engine.WhyNoGpu());
    if (const absl::StatusOr<SharedSpace*> space = grant().SharedMemory(); space.ok()) {
      SharedFolder& folder = *(*space)->folder;
      response.set_shared_memory(folder.path());
      response.set_shared_proof(Proof(folder, request.shared_probe()).value_or(""));
    }
    const Flags& flags = runtime().flags;
    v1::ServerLimits& limits = *response.mutable_limits();
    limits.set_max_message_bytes(flags.max_message_size);
    limits.set_memory_limit_bytes(flags.memory_limit);
    limits.set_store_limit_bytes(flags.store_limit);
    limits.set_max_rank(kMaxRank);
    limits.set_max_ops(kMaxOps);
    limits.set_max_batch_items(kMaxBatchItems);
    limits.set_stream_idle_timeout_seconds(Seconds(flags.stream_idle_timeout));
    return Reply(response);
  }
};

}  // namespace

std::shared_ptr<Call> NewGetServerInfo(const CallSite& site) {
  return std::make_shared<GetServerInfoCall>(site);
}

}  // namespace sumac::server
