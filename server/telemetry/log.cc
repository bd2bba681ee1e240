#include "server/telemetry/log.h"

#include <unistd.h>

#include <atomic>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "core/storage/messages.h"
#include "server/telemetry/line_writer.h"

namespace sumac::server {
namespace {

// Never destroyed, because gRPC's threads may log while the process exits.
LineWriter& Writer() {
  static absl::NoDestructor<LineWriter> writer(STDERR_FILENO);
  return *writer;
}

class LibrarySink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    const Level level = entry.log_severity() >= absl::LogSeverity::kError     ? Level::kError
                        : entry.log_severity() == absl::LogSeverity::kWarning ? Level::kWarning
                                                                              : Level::kInfo;
    LogLine(level, "library")
        .With("source", entry.source_basename())
        .With("message", entry.text_message());
  }
};

}  // namespace

LogLine::LogLine(Level level, std::string_view event)
    : line_(absl::StrCat(R"({"time":")",
                         absl::FormatTime("%FT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
                         "\"")) {
  With("level", level == Level::kInfo ? "info" : level == Level::kWarning ? "warning" : "error");
  With("event", event);
}

LogLine::~LogLine() {
  static std::atomic<int64_t> untold = 0;
  const int64_t dropped = untold.exchange(0);
  if (dropped > 0) With("lines_dropped", dropped);
  line_ += "}\n";
  if (!Writer().Add(std::move(line_))) untold += dropped + 1;
}

LogLine& LogLine::With(std::string_view key, std::string_view text) {
  absl::StrAppend(&line_, ",\"", key, "\":\"");
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') line_ += '\\';
    line_ += c;
  }
  line_ += '"';
  return *this;
}

void FlushLog() { Writer().Flush(kLongestFlush); }

int64_t DroppedLogLines() { return Writer().dropped(); }

void CaptureLibraryLogs() {
  static auto* const sink = new LibrarySink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink);
}

std::string Printable(std::string_view text) {
  // Escaping and gRPC's percent-encoding may each swell it; clients take 8 KiB of trailers.
  constexpr size_t kHalf = 600;
  if (text.size() <= 2 * kHalf) return Escaped(text);
  return Escaped(absl::StrCat(text.substr(0, kHalf), "...", text.substr(text.size() - kHalf)));
}

}  // namespace sumac::server
