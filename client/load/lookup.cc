#include "client/load/lookup.h"

#include <netdb.h>

#include <array>
#include <future>
#include <memory>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpc/event_engine/event_engine.h"
#include "grpcpp/impl/grpc_library.h"

namespace sumac::load {
namespace {

namespace ee = grpc_event_engine::experimental;

using Addresses = std::vector<ee::EventEngine::ResolvedAddress>;

absl::StatusOr<Addresses> AskSystem(const Target& target) {
  const addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(target.host.c_str(), target.port.c_str(), &wanted, &first)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  Addresses addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    addresses.emplace_back(found->ai_addr, found->ai_addrlen);
  }
  return addresses;
}

absl::StatusOr<Addresses> AskNameServer(const Target& target) {
  const grpc::internal::GrpcLibrary library;
  const std::shared_ptr<ee::EventEngine> engine = ee::GetDefaultEventEngine();
  ABSL_ASSIGN_OR_RETURN(const auto resolver,
                        engine->GetDNSResolver({.dns_server = target.name_server}));
  std::promise<absl::StatusOr<Addresses>> promise;
  auto answer = promise.get_future();
  resolver->LookupHostname(
      [promise = std::move(promise)](absl::StatusOr<Addresses> found) mutable {
        promise.set_value(std::move(found));
      },
      target.host, target.port);
  return answer.get();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Resolve(const Target& target) {
  if (target.host.empty()) return std::vector{target.name};
  const auto found = target.name_server.empty() ? AskSystem(target) : AskNameServer(target);
  if (!found.ok()) {
    return absl::UnavailableError(absl::StrCat("cannot find the address of --target ", target.name,
                                               ": ", found.status().message()));
  }
  std::set<std::string> addresses;
  for (const ee::EventEngine::ResolvedAddress& address : *found) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(address.address(), address.size(), host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    const bool six = address.address()->sa_family == AF_INET6;
    addresses.insert(absl::StrCat(six ? "[" : "", host.data(), six ? "]:" : ":", target.port));
  }
  return std::vector(addresses.begin(), addresses.end());
}

}  // namespace sumac::load
