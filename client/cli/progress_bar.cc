#include "client/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/words.h"

namespace sumac::cli {
namespace {

constexpr auto kRedrawAfter = std::chrono::milliseconds(100);
constexpr std::string_view kEraseLine = "\r\033[K";

bool CanRedraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

int TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string ProgressLine(std::string_view verb, int64_t done, int64_t total, double seconds,
                         int width) {
  constexpr size_t kCells = 20;
  const double share = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 1;
  std::string bar(std::min(kCells, static_cast<size_t>(share * kCells)), '#');
  bar.resize(kCells, '-');
  std::string line = absl::StrFormat("%s [%s] %3d%% of %s", verb, bar,
                                     static_cast<int>(share * 100), SizeText(total));
  if (done > 0 && seconds > 0) {
    const auto rate = static_cast<int64_t>(static_cast<double>(done) / seconds);
    absl::StrAppendFormat(&line, ", %s/s, %.0f s left", SizeText(rate), seconds / share - seconds);
  }
  return line.substr(0, std::max(width, 0));
}

ProgressBar::ProgressBar() : enabled_(CanRedraw()) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::cerr << kEraseLine;
}

void ProgressBar::Update(std::string_view verb, int64_t done, int64_t total) {
  if (!enabled_) return;
  const Clock::time_point now = Clock::now();
  if (!verb_.empty() && verb != verb_) started_ = now;
  verb_ = verb;
  if (now - last_drawn_ < kRedrawAfter) return;
  last_drawn_ = now;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  Show(ProgressLine(verb, done, total, seconds, TerminalWidth()));
}

void ProgressBar::Show(std::string_view line) {
  if (!enabled_) return;
  drawn_ = true;
  // A line that reached the last column would wrap.
  std::cerr << absl::StrCat(kEraseLine, line.substr(0, TerminalWidth() - 1));
}

CallOptions ProgressBar::Follow(CallOptions options) {
  options.progress = [this](const Progress& progress) {
    if (progress.sent == progress.to_send && progress.to_receive > 0) {
      Update("receiving", progress.received, progress.to_receive);
    } else if (progress.to_send > 0) {
      Update("sending", progress.sent, progress.to_send);
    }
  };
  if (enabled_)
    options.reading = [this](int64_t done, int64_t total) { Update("reading", done, total); };
  return options;
}

}  // namespace sumac::cli
