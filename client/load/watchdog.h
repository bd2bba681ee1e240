// Looks at each request in flight now and then, so that one that gRPC holds on to can end itself.
// gRPC does so, whatever the deadline, while a full socket refuses a request's bytes.

#ifndef SUMAC_CLIENT_LOAD_WATCHDOG_H_
#define SUMAC_CLIENT_LOAD_WATCHDOG_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"

namespace sumac::load {

// Thread-safe.
class Watchdog {
 public:
  class Watched {
   public:
    virtual ~Watched() = default;
    // Called on the watchdog's thread, ten times a second, until it returns false.
    virtual bool Look() = 0;
  };

  void Watch(std::weak_ptr<Watched> watched);

 private:
  void Patrol(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any stopping_;
  std::vector<std::weak_ptr<Watched>> arrivals_ ABSL_GUARDED_BY(mutex_);
  std::jthread patrol_{[this](const std::stop_token& stop) { Patrol(stop); }};
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_WATCHDOG_H_
