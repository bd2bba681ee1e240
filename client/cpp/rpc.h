// Internal. Runs an RPC from the calling thread, and never waits for it beyond its end.
//
// gRPC does not finish a write whose bytes a full socket has refused, even once its call is
// cancelled or past its deadline. Its blocking stubs would thus hang on a server that has frozen.

#ifndef SUMAC_CLIENT_CPP_RPC_H_
#define SUMAC_CLIENT_CPP_RPC_H_

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "grpcpp/grpcpp.h"

namespace sumac {

class Rpc {
 public:
  // The end of one operation.
  struct Event {
    void* tag = nullptr;
    bool ok = false;
  };

  explicit Rpc(const Call& call) : call_(call), state_(std::make_unique<State>(call)) {}
  // Does not wait for operations that are still pending.
  ~Rpc();

  grpc::ClientContext* context() { return &state_->context; }
  grpc::CompletionQueue* queue() { return &state_->queue; }
  grpc::Status* status() { return &state_->status; }

  // For all else that an operation uses, which must last as long as that does.
  template <class T>
  T& Keep(std::unique_ptr<T> object) {
    T& kept = *object;
    state_->kept.push_back(std::move(object));
    return kept;
  }

  // Gives `tag` back, for an operation that is about to begin.
  void* Begin(void* tag = nullptr) {
    ++pending_;
    return tag;
  }

  // Nothing once no operation is pending, or the RPC has been given up.
  std::optional<Event> Next();

  // Waits for the one pending operation, and says whether it succeeded.
  bool Succeeds() { return Next().value_or(Event()).ok; }

  void Cancel();

  // Whether the RPC is over although gRPC holds on to it. Then no operation may begin.
  bool given_up() const { return given_up_; }

  // Waits for the operation that fills status(), unless the RPC has been given up.
  absl::Status End();

  // After End: what Call::Reroute says of this RPC.
  bool Reroute() const { return !given_up_ && call_.Reroute(state_->status); }

 private:
  struct State {
    explicit State(const Call& call) : context(call) {}

    grpc::CompletionQueue queue;
    Call::Context context;
    grpc::Status status;
    std::vector<std::shared_ptr<void>> kept;
  };

  const Call& call_;
  std::unique_ptr<State> state_;
  int pending_ = 0;
  bool cancelled_ = false;
  bool given_up_ = false;
};

// Runs a unary RPC that has been prepared with the context and the queue of `rpc`.
template <class Out>
absl::StatusOr<Out> RunUnary(Rpc& rpc,
                             std::unique_ptr<grpc::ClientAsyncResponseReader<Out>> prepared) {
  auto& reader = rpc.Keep(std::move(prepared));
  Out& response = rpc.Keep(std::make_unique<Out>());
  reader.StartCall();
  reader.Finish(&response, rpc.status(), rpc.Begin());
  ABSL_RETURN_IF_ERROR(rpc.End());
  return std::move(response);
}

// `prepare` is one of the stub's PrepareAsync methods.
template <class In, class Out>
absl::StatusOr<Out> Unary(const Call& call,
                          std::unique_ptr<grpc::ClientAsyncResponseReader<Out>> (
                              v1::ReducerService::Stub::*prepare)(grpc::ClientContext*, const In&,
                                                                  grpc::CompletionQueue*),
                          const In& request) {
  while (true) {
    Rpc rpc(call);
    absl::StatusOr<Out> response =
        RunUnary(rpc, (call.stub().*prepare)(rpc.context(), request, rpc.queue()));
    if (!rpc.Reroute()) return response;
  }
}

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_RPC_H_
