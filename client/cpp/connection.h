// Internal. The one place where an RPC gets its channel and its context.

#ifndef SUMAC_CLIENT_CPP_CONNECTION_H_
#define SUMAC_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "client/cpp/channel.h"
#include "client/cpp/client.h"
#include "client/cpp/regions.h"
#include "client/cpp/types.h"
#include "grpcpp/grpcpp.h"
#include "sumac/v1/reducer.grpc.pb.h"

namespace sumac {

// Fails with InvalidArgument, naming `field`, unless `text` is UTF-8, as a message's strings must
// be.
absl::Status CheckText(std::string_view field, std::string_view text);

// Whether an RPC failed for want of a connection, so that no server has seen it.
bool NeverLeft(const grpc::Status& status);

// The phase `send` of a streamed reply, once its RPC has ended.
double SendSecondsOf(const grpc::ClientContext& context);

// What copies of a Client share. Thread-safe.
class Connection {
 public:
  explicit Connection(const ClientOptions& options);

  static Connection& Of(const Client& client) { return *client.connection_; }

 private:
  friend class Call;

  const ClientOptions options_;
  const Channels channels_;
  v1::ReducerService::Stub direct_stub_;
  std::optional<v1::ReducerService::Stub> balanced_stub_;
  // What has been learnt of the server. It is forgotten once that may have been replaced.
  struct Facts {
    int64_t max_message_bytes = 0;
    std::string shared_memory;
    // Set once that has been tried; null if it is not shared.
    std::optional<std::shared_ptr<SharedFolder>> folder;
  };
  std::mutex mutex_;
  std::optional<Facts> facts_ ABSL_GUARDED_BY(mutex_);
  // Of the latest results whose size only the server knew.
  std::atomic<int64_t> usual_result_bytes_ = 0;
  // Until when calls wait for a name to lead to a server again. In the past until one has answered,
  // and after that the greatest time, until a call finds none.
  std::atomic<std::chrono::system_clock::time_point> patient_until_{};
};

// Tells when a stream should stop sending. On a connection that is closing, gRPC may report a write
// as failed and yet repeat it on a new one, where the server then waits for the rest. A call that
// has really ended fails the next write too.
class WriteWatch {
 public:
  bool GoesOnAfter(bool ok) { return std::exchange(last_ok_, ok) || ok; }

 private:
  bool last_ok_ = true;
};

// One use of a Client's method, whose RPCs share a deadline.
class Call {
 public:
  // The context of one RPC.
  class Context : public grpc::ClientContext {
   public:
    explicit Context(const Call& call);

   private:
    std::stop_callback<std::function<void()>> cancel_;
  };

  // kOneServer keeps to one for as long as its connection lasts, even if its health says no.
  enum class Route : uint8_t { kHealthyServers, kOneServer };

  Call(Connection& connection, const CallOptions& options, Route route = Route::kHealthyServers);

  const CallOptions& options() const { return options_; }
  std::chrono::system_clock::time_point deadline() const { return deadline_; }
  const std::shared_ptr<grpc::Channel>& channel() const {
    return balanced_ ? connection_.channels_.balanced : connection_.channels_.direct;
  }
  v1::ReducerService::Stub& stub() const {
    return balanced_ ? *connection_.balanced_stub_ : connection_.direct_stub_;
  }

  // Whether an RPC that has ended so should be sent again, on what is now the call's channel. That
  // is so if it never left and there is another way, or if replicas that were there a moment ago
  // may be back in a moment. May pause.
  bool Reroute(const grpc::Status& status) const;

  // How an RPC ended, with the remedy if the target could not be reached or wants a token.
  absl::Status Explain(const grpc::Status& status) const;

  // Gives the `warnings` of a response to the caller's function, if there is one.
  template <class Response>
  void PassOnWarnings(const Response& response) const {
    if (!options_.warn) return;
    for (const std::string& warning : response.warnings()) options_.warn(warning);
  }

  // How many of `wanted` bytes of elements the server takes in one message. Asks it for its limit,
  // once for each connection, unless `wanted` is so little that any server takes it.
  absl::StatusOr<int64_t> RoomInMessage(int64_t wanted) const;

  // Finds out, once for each connection, whether the server sees the files that we make in its
  // folder. Null if not.
  absl::StatusOr<std::shared_ptr<SharedFolder>> FindSharedFolder() const;

  // Calls `attempt` with that folder if it is `worth_it`, or else with null. If the server can no
  // longer reach it, a `repeatable` attempt is made again without.
  template <class Attempt>
  auto Sharing(bool worth_it, bool repeatable, Attempt attempt) const -> decltype(attempt({})) {
    if (!worth_it) return attempt({});
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<SharedFolder> folder, FindSharedFolder());
    auto result = attempt(folder);
    if (folder == nullptr || !IsUnreachable(result.status())) return result;
    Forget();
    if (repeatable) return attempt({});
    return absl::UnavailableError(result.status().message());
  }

  // A guess at the size of results that only the server knows, and how to improve it.
  int64_t usual_result_bytes() const { return connection_.usual_result_bytes_; }
  void NoteResults(std::span<const Tensor> results) const;

 private:
  // Whether a call that named a region has done nothing, and may work without.
  static bool IsUnreachable(const absl::Status& status);
  absl::StatusOr<Connection::Facts> Facts() const;
  void Remember(std::optional<Connection::Facts> facts) const;
  void Forget() const { Remember(std::nullopt); }
  absl::StatusOr<std::shared_ptr<SharedFolder>> Probe(const std::string& path) const;

  Connection& connection_;
  const CallOptions& options_;
  const bool may_balance_;
  mutable bool balanced_;
  std::chrono::system_clock::time_point deadline_ = std::chrono::system_clock::time_point::max();
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_CONNECTION_H_
