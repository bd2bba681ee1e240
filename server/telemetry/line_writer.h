// Writes lines from a thread of its own, so that a reader who has stopped holds up nobody.

#ifndef SUMAC_SERVER_TELEMETRY_LINE_WRITER_H_
#define SUMAC_SERVER_TELEMETRY_LINE_WRITER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace sumac::server {

// Thread-safe. Lines that wait when it is destroyed are still written, while the process lasts.
class LineWriter {
 public:
  // About a thousand lines of the log.
  static constexpr int64_t kMostWaitingBytes = 256 << 10;

  explicit LineWriter(int fd);

  // Never waits for the reader. Returns false, having dropped the line, if too much waits already.
  bool Add(std::string line);

  // Waits until no line does, but for at most `patience`.
  void Flush(std::chrono::milliseconds patience);

  // Those that Add dropped, and those that could not be written.
  int64_t dropped() const;

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_LINE_WRITER_H_
