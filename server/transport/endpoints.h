// Wrappers around the connections of gRPC's event engine.

#ifndef SUMAC_SERVER_TRANSPORT_ENDPOINTS_H_
#define SUMAC_SERVER_TRANSPORT_ENDPOINTS_H_

#include <memory>
#include <string_view>
#include <utility>

#include "grpc/event_engine/event_engine.h"

namespace sumac::server {

namespace ee = grpc_event_engine::experimental;

using Completion = absl::AnyInvocable<void(absl::Status)>;

// Leaves all but writing to another endpoint.
class EndpointWrapper : public ee::EventEngine::Endpoint {
 public:
  explicit EndpointWrapper(std::unique_ptr<Endpoint> inner) : inner_(std::move(inner)) {}

  bool Read(Completion done, ee::SliceBuffer* buffer, ReadArgs args) override {
    return inner_->Read(std::move(done), buffer, std::move(args));
  }
  const ee::EventEngine::ResolvedAddress& GetPeerAddress() const override {
    return inner_->GetPeerAddress();
  }
  const ee::EventEngine::ResolvedAddress& GetLocalAddress() const override {
    return inner_->GetLocalAddress();
  }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override {
    return inner_->GetTelemetryInfo();
  }
  void* QueryExtension(std::string_view id) override { return inner_->QueryExtension(id); }

 protected:
  Endpoint& inner() { return *inner_; }

 private:
  const std::unique_ptr<Endpoint> inner_;
};

// Fails a write to a Unix socket that has not ended after `limit`, and gRPC then hangs up. While a
// write is under way, gRPC neither ends its calls nor closes its connection, so a caller that froze
// would keep their memory for good. Other endpoints come back as they are: TCP has its own limit.
std::unique_ptr<ee::EventEngine::Endpoint> LimitWrites(
    std::unique_ptr<ee::EventEngine::Endpoint> endpoint, std::shared_ptr<ee::EventEngine> engine,
    ee::EventEngine::Duration limit);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_ENDPOINTS_H_
