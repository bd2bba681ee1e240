#include "server/telemetry/line_writer.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"

namespace sumac::server {
namespace {

// The thread outlasts a pause between lines, but not its work.
constexpr auto kIdleTime = std::chrono::seconds(1);

bool WriteWhole(int fd, std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t written = write(fd, text.data(), text.size()); written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      // Whoever shares the descriptor has made it non-blocking.
      pollfd room = {.fd = fd, .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

struct LineWriter::Queue {
  explicit Queue(int fd) : fd(fd) {}

  void Drain() {
    std::unique_lock lock(mutex);
    while (changed.wait_for(lock, kIdleTime, [this] { return !lines.empty(); })) {
      const std::string line = std::move(lines.front());
      lines.pop_front();
      lock.unlock();
      if (!WriteWhole(fd, line)) ++dropped;
      lock.lock();
      bytes -= std::ssize(line);
      if (bytes == 0) changed.notify_all();
    }
    has_thread = false;
  }

  const int fd;
  std::atomic<int64_t> dropped = 0;
  // Guards the rest.
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines ABSL_GUARDED_BY(mutex);
  // Of those, and of the one that is being written.
  int64_t bytes ABSL_GUARDED_BY(mutex) = 0;
  bool has_thread ABSL_GUARDED_BY(mutex) = false;
};

LineWriter::LineWriter(int fd) : queue_(std::make_shared<Queue>(fd)) {}

bool LineWriter::Add(std::string line) {
  const std::lock_guard lock(queue_->mutex);
  if (queue_->bytes >= kMostWaitingBytes) {
    ++queue_->dropped;
    return false;
  }
  queue_->bytes += std::ssize(line);
  queue_->lines.push_back(std::move(line));
  if (!std::exchange(queue_->has_thread, true)) std::thread(&Queue::Drain, queue_).detach();
  queue_->changed.notify_all();
  return true;
}

void LineWriter::Flush(std::chrono::milliseconds patience) {
  std::unique_lock lock(queue_->mutex);
  queue_->changed.wait_for(lock, patience, [this] { return queue_->bytes == 0; });
}

int64_t LineWriter::dropped() const { return queue_->dropped; }

}  // namespace sumac::server
