// What a workload keeps on a server while the test runs: stored tensors, or an accumulator.

#ifndef SUMAC_CLIENT_LOAD_PROPS_H_
#define SUMAC_CLIENT_LOAD_PROPS_H_

#include <string>

#include "absl/status/status.h"
#include "client/cpp/client.h"
#include "client/load/workload.h"

namespace sumac::load {

bool HasProps(const Work& work);

// What is there already stays, since several connections may lead to one server.
absl::Status SetUp(const Client& client, const Workload& workload, Seconds ttl,
                   const CallOptions& options);

// Checks an accumulator first. Unless `wrong` is set, it gets how the result is wrong, if it is.
absl::Status TakeDown(const Client& client, const Workload& workload, const CallOptions& options,
                      std::string& wrong);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_PROPS_H_
