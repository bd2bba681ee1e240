#include "server/server.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "absl/strings/strip.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/impl/server_callback_handlers.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server_builder.h"
#include "server/handlers/handlers.h"
#include "server/telemetry/log.h"
#include "server/transport/event_engine.h"
#include "server/transport/goaway.h"

namespace sumac::server {
namespace {

using std::chrono::milliseconds;

// Health answers for these, beside the empty name.
constexpr const char* kServiceNames[] = {"sumac.v1.ReducerService",
                                         "inference.GRPCInferenceService"};
// A health check holds only the name of a service.
constexpr int kLargestProbe = 4096;

struct Route {
  const char* path;
  std::shared_ptr<Call> (*new_call)(const CallSite&);
  Audience audience = Audience::kMembers;
};

constexpr Route kRoutes[] = {
    {"/sumac.v1.ReducerService/Reduce", NewReduce},
    {"/sumac.v1.ReducerService/ReduceStream", NewReduceStream},
    {"/sumac.v1.ReducerService/ReduceBatch", NewReduceBatch},
    {"/sumac.v1.ReducerService/Merge", NewMerge},
    {"/sumac.v1.ReducerService/Finish", NewFinish},
    {"/sumac.v1.ReducerService/PutTensor", NewPutTensor},
    {"/sumac.v1.ReducerService/GetTensor", NewGetTensor},
    {"/sumac.v1.ReducerService/CreateAccumulator", NewCreateAccumulator},
    {"/sumac.v1.ReducerService/OpenAccumulator", NewOpenAccumulator, Audience::kContributorsToo},
    {"/sumac.v1.ReducerService/Contribute", NewContribute, Audience::kContributorsToo},
    {"/sumac.v1.ReducerService/ReadAccumulator", NewReadAccumulator},
    {"/sumac.v1.ReducerService/DeleteTensor", NewDeleteTensor},
    {"/sumac.v1.ReducerService/ListTensors", NewListTensors},
    {"/sumac.v1.ReducerService/DescribeFile", NewDescribeFile},
    {"/sumac.v1.ReducerService/GetServerInfo", NewGetServerInfo, Audience::kContributorsToo},
    {"/inference.GRPCInferenceService/ServerLive", NewServerLive},
    {"/inference.GRPCInferenceService/ServerReady", NewServerReady},
    {"/inference.GRPCInferenceService/ModelReady", NewModelReady},
    {"/inference.GRPCInferenceService/ServerMetadata", NewServerMetadata},
    {"/inference.GRPCInferenceService/ModelMetadata", NewModelMetadata},
    {"/inference.GRPCInferenceService/ModelConfig", NewModelConfig},
    {"/inference.GRPCInferenceService/ModelInfer", NewModelInfer},
    {"/inference.GRPCInferenceService/SystemSharedMemoryRegister", NewSystemSharedMemoryRegister},
    {"/inference.GRPCInferenceService/SystemSharedMemoryStatus", NewSystemSharedMemoryStatus},
    {"/inference.GRPCInferenceService/SystemSharedMemoryUnregister",
     NewSystemSharedMemoryUnregister},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", NewServerReflectionInfo,
     Audience::kContributorsToo},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", NewServerReflectionInfo,
     Audience::kContributorsToo},
};

// Registers its methods as generated code does, but each as a two-way stream of raw bytes.
class RawService final : public grpc::Service {
 public:
  RawService(Runtime& runtime, std::span<const Route> routes) {
    int index = 0;
    for (const Route& route : routes) {
      const std::string_view path = route.path;
      const std::string_view name = path.substr(path.rfind('/') + 1);
      Metrics::Method& series = runtime.metrics.AddMethod(std::string(name));
      AddMethod(new grpc::internal::RpcServiceMethod(
          route.path, grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
      MarkMethodRawCallback(
          index++, new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
                       [&runtime, &route, name, &series](grpc::CallbackServerContext* context) {
                         return Call::Begin(
                             route.new_call({runtime, name, series, context, route.audience}));
                       }));
    }
  }
};

int Milliseconds(Clock::duration duration) {
  return static_cast<int>(std::chrono::ceil<milliseconds>(duration).count());
}

void Configure(const Flags& flags, grpc::ServerBuilder& builder) {
  // gRPC refuses a message before buffering it, but names no remedy, and tells us only that the
  // call was cancelled. So those that are not far too large get through, to be refused by us.
  builder.SetMaxReceiveMessageSize(
      static_cast<int>(std::min<int64_t>(flags.max_message_size + (64 << 20), INT32_MAX)));
  // With its probe, gRPC would let each call that is not being read buffer tens of MiB.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES,
                             static_cast<int>(flags.stream_window));
  // Without the probe, frames would stay at 16 KiB, and cut a tensor into as many fragments. Frames
  // of several MiB slow the sender.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 256 << 10);
  // Decompression allocates outside every limit.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  // The last resort: when this fills, gRPC drops whole connections.
  builder.SetResourceQuota(
      grpc::ResourceQuota("sumac").Resize(2 * flags.memory_limit + (int64_t{1} << 30)));
  // Finds the connections of callers that vanished, and lets callers look for a vanished server.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  if (flags.max_connection_age) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               Milliseconds(*flags.max_connection_age));
  }
}

// gRPC removes a socket file that is in its way, even one that a running server listens on.
bool IsLiveSocket(std::string_view address) {
  if (!absl::ConsumePrefix(&address, "unix:")) return false;
  absl::ConsumePrefix(&address, "//");
  sockaddr_un name{.sun_family = AF_UNIX};
  address.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool live = connect(probe, reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0;
  close(probe);
  return live;
}

std::string WithPort(const std::string& address, int port) {
  if (address.starts_with("unix:")) return address;
  return absl::StrCat(address.substr(0, address.rfind(':') + 1), port);
}

// Starts a server on `address`, and puts the real port into that.
absl::StatusOr<std::unique_ptr<grpc::Server>> StartOn(
    grpc::ServerBuilder& builder, std::string_view flag, std::string& address,
    std::shared_ptr<grpc::ServerCredentials> credentials) {
  int port = 0;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddListeningPort(address, std::move(credentials), &port);
  std::unique_ptr<grpc::Server> server = IsLiveSocket(address) ? nullptr : builder.BuildAndStart();
  if (server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", flag, " ", address,
        ": the address is taken, or is not this machine's; choose another, or port 0"));
  }
  address = WithPort(address, port);
  return server;
}

// Gives whether `done` came true before `deadline`.
bool WaitUntil(Clock::time_point deadline, absl::FunctionRef<bool()> done) {
  while (!done()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(milliseconds(5));
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Flags& flags) {
  Mounts mounts;
  if (!flags.data_root.empty()) {
    ABSL_RETURN_IF_ERROR(mounts.SetDataRoot(flags.data_root)).SetPrepend() << "--data-root: ";
  }
  for (const std::string& mount : flags.mounts) {
    ABSL_RETURN_IF_ERROR(mounts.Add(mount)).SetPrepend() << "--mount: ";
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, Engine::Create(flags.engine));
  std::unique_ptr<Server> server(new Server);
  server->runtime_ = std::make_unique<Runtime>(flags, std::move(engine), std::move(mounts));
  if (!flags.shared_memory.empty()) {
    ABSL_RETURN_IF_ERROR(server->runtime_->shared_memory.Open(flags.shared_memory)).SetPrepend()
        << "--shared-memory: ";
  }
  ABSL_ASSIGN_OR_RETURN(server->access_, Access::Load(*server->runtime_));
  ABSL_RETURN_IF_ERROR(server->Listen());
  const Engine& started = *server->runtime_->engine;
  LogLine(Level::kInfo, "started")
      .With("version", SUMAC_VERSION)
      .With("threads", started.threads())
      .With("simd_target", started.simd_target())
      .With("gpus", std::ranges::count(started.gpus(), true, &GpuInfo::up))
      .With("why_no_gpu", started.WhyNoGpu())
      .With("memory_limit", flags.memory_limit)
      .With("store_limit", flags.store_limit)
      .With("tls", flags.tls_cert.empty()        ? "off"
                   : flags.tls_client_ca.empty() ? "on"
                                                 : "mutual")
      .With("tokens", flags.needs_tokens() ? "on" : "off")
      .With("shared_memory", server->runtime_->shared_memory.path())
      .With("health", server->health_address_);
  WarnIfExposed(*server->runtime_);
  return server;
}

absl::Status Server::Listen() {
  const Flags& flags = runtime_->flags;
  service_ = std::make_unique<RawService>(*runtime_, kRoutes);
  if (!flags.metrics_listen.empty()) {
    ABSL_ASSIGN_OR_RETURN(const int port, runtime_->metrics.Serve(flags.metrics_listen));
    metrics_address_ = WithPort(flags.metrics_listen, port);
  }

  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  Configure(flags, builder);
  builder.RegisterService(service_.get());
  grpc_address_ = flags.listen;
  ABSL_ASSIGN_OR_RETURN(grpc_, StartOn(builder, "--listen", grpc_address_, access_->credentials()));
  // Only now, because a probe that connects is told that the server is serving.
  ABSL_RETURN_IF_ERROR(ListenForProbes());
  for (auto* health : HealthServices()) {
    for (const char* name : kServiceNames) health->SetServingStatus(name, true);
  }
  housekeeper_ = std::make_unique<Housekeeper>(*runtime_);
  return absl::OkStatus();
}

absl::Status Server::ListenForProbes() {
  health_address_ = runtime_->flags.health_listen;
  if (health_address_.empty()) return absl::OkStatus();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kLargestProbe);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.RegisterCallbackGenericService(&unimplemented_);
  ABSL_ASSIGN_OR_RETURN(probes_, StartOn(builder, "--health-listen", health_address_,
                                         grpc::InsecureServerCredentials()));
  return absl::OkStatus();
}

std::vector<grpc::HealthCheckServiceInterface*> Server::HealthServices() const {
  std::vector services = {grpc_->GetHealthCheckService()};
  if (probes_ != nullptr) services.push_back(probes_->GetHealthCheckService());
  return services;
}

void Server::Tick() {
  access_->Reload();
  runtime_->shared_memory.Sweep();
  UpdateHealth();
}

void Server::UpdateHealth() {
  const std::vector<GpuInfo> gpus = runtime_->engine->gpus();
  for (const GpuInfo& gpu : gpus) {
    if (gpu.up || !gpus_logged_down_.insert(gpu.index).second) continue;
    LogLine(Level::kError, "gpu_down").With("gpu", gpu.index).With("message", gpu.fault);
  }
  if (!runtime_->serving || runtime_->flags.engine.cuda != CudaMode::kRequired ||
      std::ranges::any_of(gpus, &GpuInfo::up)) {
    return;
  }
  LogLine(Level::kError, "not_serving").With("message", "CUDA is required, and no GPU is up");
  runtime_->serving = false;
  for (auto* health : HealthServices()) health->SetServingStatus(false);
}

void Server::BeginDrain() {
  LogLine(Level::kInfo, "draining").With("calls", runtime_->calls.size());
  runtime_->serving = false;
  for (auto* health : HealthServices()) health->Shutdown();
}

bool Server::Stop(Clock::time_point deadline, absl::FunctionRef<bool()> hurry) {
  // For the last replies to leave, and for stopped work to notice.
  constexpr milliseconds kLinger(250);
  constexpr milliseconds kLastWait(3000);

  SendCallersAway(*grpc_);
  const auto all_left = [] { return OpenConnections() == 0; };
  // Calls may still come while the callers learn that the server is going away.
  Clock::time_point busy_at = Clock::now();
  WaitUntil(deadline, [&] {
    if (runtime_->calls.size() > 0) busy_at = Clock::now();
    return all_left() || hurry() || Clock::now() - busy_at >= kLinger;
  });
  const int64_t unfinished = runtime_->calls.size();
  for (const std::shared_ptr<Call>& call : runtime_->calls.All()) {
    call->Abort(absl::UnavailableError("the server is shutting down; try again"));
  }
  WaitUntil(busy_at + kLinger, all_left);
  const Clock::time_point last_moment = Clock::now() + kLastWait;
  // Hanging up on the rest makes a call that is still on its way UNAVAILABLE.
  grpc_server_cancel_all_calls(grpc_->c_server());
  WaitUntil(Clock::now() + kLinger, all_left);
  // Shutdown has no deadline of its own here, because gRPC does not close a connection whose socket
  // is full.
  shutdown_ = std::async(std::launch::async, [this] { grpc_->Shutdown(); });
  auto is_down = [&] { return shutdown_.wait_for(milliseconds(0)) == std::future_status::ready; };
  while (!WaitUntil(Clock::now() + milliseconds(10), is_down) && Clock::now() < last_moment) {
    grpc_server_cancel_all_calls(grpc_->c_server());
  }
  if (probes_ != nullptr) probes_->Shutdown(std::chrono::system_clock::now());
  const bool stopped =
      WaitUntil(last_moment, [&] { return is_down() && runtime_->live_calls == 0; });
  LogLine(Level::kInfo, "stopped").With("calls_cut_short", unfinished);
  return stopped;
}

}  // namespace sumac::server
