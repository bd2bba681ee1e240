// What became of one request: all that the loops and the figures know of the network.

#ifndef SUMAC_CLIENT_LOAD_REPLY_H_
#define SUMAC_CLIENT_LOAD_REPLY_H_

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "client/load/options.h"

namespace sumac::load {

struct Reply {
  struct ServerTime {
    Seconds queue;
    Seconds compute;
  };

  // The RPC's, or that of a batch's first failed item.
  absl::Status status;
  // How the answer is wrong, if it is.
  std::string wrong;
  // Its address, which lasts as long as the fleet. Empty if no replica could be reached.
  std::string_view replica;
  // Before the answer was checked.
  Clock::time_point ended;
  // Of each reduction that succeeded.
  absl::InlinedVector<ServerTime, 1> server_times;
  // Of the call, if the server told them.
  std::optional<Phases> phases;
  // Its place in the mix.
  size_t kind = 0;
};

using OnReply = std::function<void(const Reply&)>;

// Starts a request without waiting. `done` is called once, on another thread: at the latest soon
// after the deadline or the stop.
using Send = std::function<void(Clock::time_point deadline, std::stop_token stop, OnReply done)>;

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_REPLY_H_
