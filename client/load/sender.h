// Makes one RPC for each request, without waiting, and checks what comes back.

#ifndef SUMAC_CLIENT_LOAD_SENDER_H_
#define SUMAC_CLIENT_LOAD_SENDER_H_

#include "client/load/fleet.h"
#include "client/load/reply.h"
#include "client/load/workload.h"

namespace sumac::load {

// Each kind gets its share of the requests, evenly spread. Both must outlive the sender, and it
// every request. A request that reached a server is never sent again.
Send MakeSender(Fleet& fleet, const Workloads& workloads);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_SENDER_H_
