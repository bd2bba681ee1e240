// The one thread that watches the clock and the process's memory for all calls.

#ifndef SUMAC_SERVER_HOUSEKEEPER_H_
#define SUMAC_SERVER_HOUSEKEEPER_H_

#include <cstdint>
#include <thread>

#include "server/runtime.h"

namespace sumac::server {

// From construction to destruction it ends calls that wait too long, frees tensors whose time is
// up, lends the places of slow readers, and keeps the resident size near the budget.
class Housekeeper {
 public:
  explicit Housekeeper(Runtime& runtime);

 private:
  void Loop(const std::stop_token& stop);
  int64_t Growth() const;
  // Gives the bytes that the process has grown by.
  int64_t WatchMemory(Clock::time_point now, bool idle);

  Runtime& runtime_;
  const int64_t resident_at_start_;
  // When freed memory was last handed back, and the growth that was left.
  Clock::time_point returned_at_;
  int64_t growth_after_return_ = 0;
  std::jthread thread_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HOUSEKEEPER_H_
