// A running server: its ports, its health, and its orderly end.

#ifndef SUMAC_SERVER_SERVER_H_
#define SUMAC_SERVER_SERVER_H_

#include <future>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/server.h"
#include "server/access/access.h"
#include "server/flags.h"
#include "server/housekeeper.h"
#include "server/runtime.h"

namespace sumac::server {

// For one thread.
class Server {
 public:
  // Fails, naming the flag, if a port is taken, the data root is no folder, a certificate, key or
  // token file is bad, or a required GPU is missing.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Flags& flags);

  // With the real ports.
  const std::string& grpc_address() const { return grpc_address_; }
  const std::string& metrics_address() const { return metrics_address_; }

  // Takes up changed certificates and tokens, frees abandoned shared memory, logs each GPU that
  // goes down, and makes health follow the GPUs where they are required. Call it a few times a
  // second.
  void Tick();

  // Health says no from now on; calls are still taken.
  void BeginDrain();

  // Takes no more calls, and gives those in flight until `deadline`, or until `hurry` says so.
  // Returns whether all their work has stopped; only then may the server be destroyed.
  bool Stop(Clock::time_point deadline, absl::FunctionRef<bool()> hurry);

 private:
  Server() = default;

  absl::Status Listen();
  absl::Status ListenForProbes();
  void UpdateHealth();
  // One for each gRPC port.
  std::vector<grpc::HealthCheckServiceInterface*> HealthServices() const;

  std::unique_ptr<Runtime> runtime_;
  std::optional<Access> access_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> grpc_;
  // The server of --health-listen, if any, and its answer to all but health checks.
  grpc::CallbackGenericService unimplemented_;
  std::unique_ptr<grpc::Server> probes_;
  std::unique_ptr<Housekeeper> housekeeper_;
  std::string grpc_address_;
  std::string metrics_address_;
  std::string health_address_;
  std::set<int> gpus_logged_down_;
  // Of `grpc_`. It may outlast Stop.
  std::future<void> shutdown_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SERVER_H_
