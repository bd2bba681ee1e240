// Turns the values of --target into the addresses of replicas.

#ifndef SUMAC_CLIENT_LOAD_TARGETS_H_
#define SUMAC_CLIENT_LOAD_TARGETS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sumac::load {

struct Target {
  // As gRPC takes it.
  std::string name;
  // Set if `name` is a host's name, which may have several addresses. Else gRPC is left to it.
  std::string host;
  std::string port;
  // Where to look the host up, if not where the system does: "dns://SERVER/HOST:PORT" names it.
  std::string name_server;
};

// From a list with commas, which may be one of gRPC's: "ipv4:A:1,B:2". Drops repeats.
absl::StatusOr<std::vector<Target>> ParseTargets(std::string_view list);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_TARGETS_H_
