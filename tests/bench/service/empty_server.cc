// The yardsticks of the service benchmark: servers that take a tensor's bytes, never look at them,
// and reply with their count. Each listens on a free port and prints a line like sumac-server's.
//
//   sumac_empty_server tcp BUFFER     the most bytes of one read
//   sumac_empty_server grpc WINDOW    a fixed flow-control window in bytes, or 0 for gRPC's own

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/engine/machine.h"
#include "grpcpp/grpcpp.h"
#include "proto/convert.h"
#include "server/admission/system_memory.h"
#include "sumac/v1/reducer.grpc.pb.h"
#include "tests/bench/service/sockets.h"

namespace sumac::bench {
namespace {

void Announce(int port) {
  std::printf("listening grpc=127.0.0.1:%d\n", port);
  std::fflush(stdout);
}

int ServeTcp(int buffer_bytes) {
  const int listener = OpenSocket();
  sockaddr_in address = Loopback(0);
  socklen_t length = sizeof(address);
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener, name, length) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, name, &length) != 0) {
    return 1;
  }
  Announce(ntohs(address.sin_port));
  // One buffer that stays in cache, which no server that keeps its input can have.
  std::vector<char> buffer(buffer_bytes);
  for (int caller = 0; (caller = accept(listener, nullptr, nullptr)) >= 0; close(caller)) {
    for (int64_t size = 0; Receive(caller, &size, sizeof(size));) {
      int64_t count = 0;
      while (count < size) {
        const int64_t got = read(caller, buffer.data(), std::min(size - count, std::ssize(buffer)));
        if (got <= 0) break;
        count += got;
      }
      Send(caller, &count, sizeof(count));
    }
  }
  return 1;
}

absl::Cord BytesOf(const uint64_t& count) {
  return absl::Cord(std::string_view(reinterpret_cast<const char*>(&count), sizeof(count)));
}

class EmptyStream final
    : public grpc::ServerBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse> {
 public:
  EmptyStream() { StartRead(&request_); }

  void OnReadDone(bool ok) override {
    if (ok) {
      count_ += request_.data().size();
      return StartRead(&request_);
    }
    response_.set_data(BytesOf(count_));
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }
  void OnDone() override { delete this; }

 private:
  v1::ReduceStreamRequest request_;
  v1::ReduceStreamResponse response_;
  uint64_t count_ = 0;
};

class EmptyService final : public v1::ReducerService::CallbackService {
 public:
  grpc::ServerUnaryReactor* Reduce(grpc::CallbackServerContext* context,
                                   const v1::ReduceRequest* request,
                                   v1::ReduceResponse* response) override {
    response->add_results()->set_data(BytesOf(request->tensor().data().size()));
    grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  grpc::ServerBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse>* ReduceStream(
      grpc::CallbackServerContext* /*context*/) override {
    return new EmptyStream;
  }
};

int ServeGrpc(int window) {
  server::TuneAllocator(UsableMemory() / 2);
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(-1);
  if (window > 0) {
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window);
  }
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  EmptyService service;
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  Announce(port);
  server->Wait();
  return 0;
}

}  // namespace
}  // namespace sumac::bench

int main(int argc, char** argv) {
  const std::string_view kind = argc > 1 ? argv[1] : "";
  if (kind == "tcp" && argc == 3) return sumac::bench::ServeTcp(std::atoi(argv[2]));
  if (kind == "grpc" && argc == 3) return sumac::bench::ServeGrpc(std::atoi(argv[2]));
  std::fputs("usage: sumac_empty_server tcp BUFFER | grpc WINDOW\n", stderr);
  return 2;
}
