// Keeps requests off a connection that has stopped answering.
//
// While a socket takes no more bytes, gRPC holds on to every call made on it, even past its
// deadline. So after many timeouts in a row, further requests wait here, where they can be let go
// of, until the replica shows life.

#ifndef SUMAC_CLIENT_LOAD_STALL_GATE_H_
#define SUMAC_CLIENT_LOAD_STALL_GATE_H_

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "client/load/fleet.h"

namespace sumac::load {

// Thread-safe. It must hold no request when it is destroyed.
class StallGate {
 public:
  struct Waiter {
    Link* link;
    Clock::time_point deadline;
    std::stop_token stop;
    // Called once, on the gate's thread: with OK if the request is to be sent now, else with
    // DeadlineExceeded or Cancelled.
    std::function<void(absl::Status)> release;
  };

  // Takes note of how each RPC ended.
  static void Note(Link& link, const absl::Status& status);
  static bool IsStalled(const Link& link);

  void Hold(Waiter waiter);

 private:
  void Tend(const std::stop_token& stop);
  // Whether the waiter has been released.
  bool TryRelease(const Waiter& waiter);

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<Waiter> arrivals_ ABSL_GUARDED_BY(mutex_);
  std::map<Link*, std::jthread> pings_;
  std::jthread tender_{[this](const std::stop_token& stop) { Tend(stop); }};
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_STALL_GATE_H_
