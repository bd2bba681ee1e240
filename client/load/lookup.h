// Finds the addresses of a target's replicas.

#ifndef SUMAC_CLIENT_LOAD_LOOKUP_H_
#define SUMAC_CLIENT_LOAD_LOOKUP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/load/targets.h"

namespace sumac::load {

// What a channel can be opened on, one for each replica. May wait for a name server. Fails with
// Unavailable if the name has no address.
absl::StatusOr<std::vector<std::string>> Resolve(const Target& target);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_LOOKUP_H_
