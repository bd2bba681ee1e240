// The replicas under test: finds them, keeps connections and stored tensors on each, and picks one
// for each request.
//
// Every connection is a channel of its own to one address. So a request that is never answered is
// still counted against its replica, and a replica that drains is passed over whether it was named
// alone or with others.

#ifndef SUMAC_CLIENT_LOAD_FLEET_H_
#define SUMAC_CLIENT_LOAD_FLEET_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "client/load/figures.h"
#include "client/load/targets.h"
#include "client/load/workload.h"

namespace grpc {
class Channel;
}

namespace sumac {
class Call;
}  // namespace sumac

namespace sumac::load {

// One connection to one replica.
struct Link {
  std::string_view address;
  std::optional<Client> client;
  // Its channel, which is ready only while the replica's health says yes.
  std::shared_ptr<grpc::Channel> watched;
  // Counts the requests of each kind, from a start of its own, so that two in a row never have the
  // same input.
  std::vector<std::atomic<uint64_t>> turns;
  // StallGate's.
  std::atomic<int64_t> timeouts_in_a_row = 0;
  std::atomic<bool> pinged = false;
};

// Waits, for however long, until the replica answers on this connection or the connection breaks.
void Ping(const Link& link, const std::stop_token& stop);

// Connect, then Begin, then Pick from any thread, then End.
class Fleet {
 public:
  // Opens all connections. Fails if a target has no replica that answers, or a replica lacks the
  // device. `client.target` is a list, and `options` are settled.
  static absl::StatusOr<std::unique_ptr<Fleet>> Connect(const ClientOptions& client,
                                                        const Options& options);

  const Surroundings& surroundings() const { return surroundings_; }
  // Of one replica, before Begin.
  const Client& AnyClient() const { return *replicas_.begin()->second.links.front().client; }

  // Sets the workloads up on each replica, to expire after `lifetime` if End never comes. From now
  // on, follows changes to the addresses of names. `workloads` must outlive End.
  absl::Status Begin(const Workloads& workloads, Seconds lifetime);

  // The next in turn that is healthy; failing that, one that is connecting; failing that, one that
  // may be draining.
  Link& Pick();

  // Takes down what was set up, also after a failed Begin. Says how an accumulator's result was
  // wrong, if one was.
  std::string End();

  // After End: the addresses of all replicas that took part, and what the user should know.
  std::vector<std::string> addresses() const;
  const std::map<std::string, ServerFigures>& servers() const { return servers_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  struct Replica {
    std::deque<Link> links;
    // Whether a put was begun, and whether it is ready for requests.
    bool has_tensors = false;
    bool joined = false;
  };

  Fleet(ClientOptions client, Options options, std::vector<Target> targets);

  absl::Status Open(const Target& target, const std::string& address, const std::stop_token& stop);
  absl::Status JoinSharedFolder(const Call& call, const std::string& address);
  absl::Status Join(Replica& replica, const std::stop_token& stop);
  absl::Status Leave(const Replica& replica, std::string& wrong) const;
  // Far longer than a request for the same tensor may take, and yet an end.
  Seconds Patience() const;
  void Follow(const std::stop_token& stop);
  void Publish();

  const ClientOptions client_;
  const Options options_;
  const std::vector<Target> targets_;
  Surroundings surroundings_;
  const Workloads* workloads_ = nullptr;
  Clock::time_point expiry_;
  std::vector<std::string> warnings_;

  // Between Begin and End these are the follower's alone. No replica is ever removed.
  std::map<std::string, Replica> replicas_;
  std::map<std::string, ServerFigures> servers_;
  // The addresses that each target had when it was last resolved.
  std::vector<std::vector<std::string>> listed_;

  std::mutex mutex_;
  std::vector<Link*> rotation_ ABSL_GUARDED_BY(mutex_);
  size_t next_ ABSL_GUARDED_BY(mutex_) = 0;
  Link* last_healthy_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // Set by Pick, for the follower.
  std::atomic<bool> met_unwell_ = false;

  std::jthread follower_;
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_FLEET_H_
