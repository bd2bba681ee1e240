#include "server/transport/goaway.h"

#include "grpc/byte_buffer.h"
#include "grpc/grpc.h"
#include "grpc/slice.h"

// Two methods of grpc_core::Server, which is what a grpc_server is. gRPC exports them, but installs
// no header for them. CMakeLists.txt pins the version, and with one that lacks them nothing links.
extern "C" {
void SumacStopListening(grpc_server* server) asm("_ZN9grpc_core6Server13StopListeningEv");
void SumacSendGoaways(grpc_server* server) asm("_ZN9grpc_core6Server11SendGoawaysEv");
}

namespace sumac::server {
namespace {

// gRPC's internals need an ExecCtx on the thread's stack, which only its own code can make. It
// makes one to destroy a buffer, and calls the owner of the buffer's memory under it.
void RunInsideGrpc(void (*work)(void*), void* argument) {
  static char byte = 0;
  grpc_slice slice = grpc_slice_new_with_user_data(&byte, 1, work, argument);
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  grpc_byte_buffer_destroy(buffer);
}

}  // namespace

void SendCallersAway(grpc::Server& server) {
  RunInsideGrpc(
      [](void* core) {
        SumacStopListening(static_cast<grpc_server*>(core));
        SumacSendGoaways(static_cast<grpc_server*>(core));
      },
      server.c_server());
}

}  // namespace sumac::server
