// Changes the order in which gRPC's own threads do their work, so that many small calls at once
// cost less each.
//
// gRPC runs its newest task first, and so takes one call from its request to its reply, a system
// call included, before it looks at the next. Here the oldest task goes first: the calls that came
// together go through each step together, while its code is in cache, and their replies share one
// write. No task ever waits for a timer, or for another task while a thread is free.

#ifndef SUMAC_SERVER_TRANSPORT_EVENT_ENGINE_H_
#define SUMAC_SERVER_TRANSPORT_EVENT_ENGINE_H_

#include <chrono>
#include <cstdint>

namespace sumac::server {

// For the whole process, to its end. Starts threads. Call it before gRPC is used.
// `write_limit` is that of LimitWrites.
void InstallEventEngine(std::chrono::nanoseconds write_limit);

// Those that the engine has accepted, on any port.
int64_t OpenConnections();

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_EVENT_ENGINE_H_
