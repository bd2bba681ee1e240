// Sends a server's callers away without failing their calls.
//
// gRPC's own Shutdown tells callers to go away, but from that moment it cancels each call that was
// already on its way. Clients do not repeat a cancelled call. So we take Shutdown's first step
// alone, go on serving until the callers have left, and only then shut down.

#ifndef SUMAC_SERVER_TRANSPORT_GOAWAY_H_
#define SUMAC_SERVER_TRANSPORT_GOAWAY_H_

#include "grpcpp/server.h"

namespace sumac::server {

// Closes the server's ports, and asks each caller to start no further call on its connection. gRPC
// closes a connection once its last call has ended. Call it at most once, before Shutdown.
void SendCallersAway(grpc::Server& server);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_GOAWAY_H_
