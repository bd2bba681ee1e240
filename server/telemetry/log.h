// The server's log: one JSON object a line, on standard error. Logging never waits: while nobody
// reads the log, lines are dropped and counted.

#ifndef SUMAC_SERVER_TELEMETRY_LOG_H_
#define SUMAC_SERVER_TELEMETRY_LOG_H_

#include <chrono>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace sumac::server {

enum class Level { kInfo, kWarning, kError };

// Writes its line when it is destroyed: `LogLine(Level::kInfo, "started").With("threads", 4);`
class LogLine {
 public:
  LogLine(Level level, std::string_view event);
  LogLine(const LogLine&) = delete;
  LogLine& operator=(const LogLine&) = delete;
  ~LogLine();

  LogLine& With(std::string_view key, std::string_view text);

  template <typename Number>
    requires std::integral<Number> || std::floating_point<Number>
  LogLine& With(std::string_view key, Number number) {
    absl::StrAppend(&line_, ",\"", key, "\":", number);
    return *this;
  }

 private:
  std::string line_;
};

inline constexpr std::chrono::milliseconds kLongestFlush(1000);

// Waits until the lines so far are written, but for at most kLongestFlush.
void FlushLog();

int64_t DroppedLogLines();

// Makes what gRPC and Protocol Buffers log take the same form. Call it once.
void CaptureLibraryLogs();

// `text` escaped, and cut to fit gRPC's trailers, whatever a caller or a file put into it.
std::string Printable(std::string_view text);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_LOG_H_
