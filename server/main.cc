// sumac-server: serves reductions until SIGTERM or SIGINT. A second signal cuts the drain short.

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <ctime>

#include "core/engine/machine.h"
#include "core/storage/file.h"
#include "server/admission/system_memory.h"
#include "server/flags.h"
#include "server/server.h"
#include "server/shared/private_folder.h"
#include "server/telemetry/line_writer.h"
#include "server/telemetry/log.h"
#include "server/transport/event_engine.h"

namespace sumac::server {
namespace {

// Blocks the signals for this thread and all that it starts, so that they can be waited for.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  bool WaitFor(Clock::duration time) const {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    const timespec timeout{seconds.count(), std::chrono::nanoseconds(time - seconds).count()};
    return sigtimedwait(&signals_, nullptr, &timeout) > 0;
  }

 private:
  sigset_t signals_{};
};

// Follows the log so far, and gives up on a reader who has stopped.
void Say(int fd, std::string line) {
  FlushLog();
  LineWriter writer(fd);
  writer.Add(std::move(line));
  writer.Flush(kLongestFlush);
}

int Complain(const absl::Status& status, int exit_status) {
  Say(STDERR_FILENO, absl::StrCat("sumac-server: ", status.message(), "\n"));
  return exit_status;
}

// A pipe says so once its writer has ended, however that came about.
bool InputIsClosed() {
  pollfd input = {.fd = STDIN_FILENO};
  return poll(&input, 1, 0) > 0;
}

int Main(int argc, char** argv) {
  const absl::StatusOr<std::optional<Flags>> parsed = ParseFlags(argc, argv, UsableMemory());
  if (!parsed.ok()) return Complain(parsed.status(), 2);
  if (!parsed->has_value()) return 0;
  Flags flags = **parsed;

  const StopSignals signals;
  // A log that is closed, or has reached the limit of a file's size, only loses lines.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseDescriptorLimit();
  CaptureLibraryLogs();
  TuneAllocator(flags.memory_limit);
  InstallEventEngine(flags.stream_idle_timeout);
  std::unique_ptr<PrivateFolder> own_folder;
  if (!flags.private_in.empty()) {
    absl::StatusOr<std::unique_ptr<PrivateFolder>> made = PrivateFolder::In(flags.private_in);
    if (!made.ok()) return Complain(made.status(), 1);
    own_folder = *std::move(made);
    flags.shared_memory = own_folder->path();
    flags.listen = absl::StrCat("unix:", own_folder->path(), "/socket");
  }
  const absl::StatusOr<std::unique_ptr<Server>> started = Server::Start(flags);
  if (!started.ok()) return Complain(started.status(), 1);
  Server& server = **started;
  Say(STDOUT_FILENO, absl::StrCat("listening grpc=", server.grpc_address(),
                                  " metrics=", server.metrics_address(), "\n"));

  const auto orphaned = [&] { return own_folder != nullptr && InputIsClosed(); };
  while (!signals.WaitFor(std::chrono::milliseconds(200)) && !orphaned()) server.Tick();
  server.BeginDrain();
  const bool hurried = signals.WaitFor(flags.drain_delay);
  const bool stopped = server.Stop(Clock::now() + flags.drain_timeout,
                                   [&] { return hurried || orphaned() || signals.WaitFor({}); });
  own_folder = nullptr;
  FlushLog();
  // Work that hangs in a disk, a driver or a full socket must not hold up the exit.
  if (!stopped) std::_Exit(0);
  return 0;
}

}  // namespace
}  // namespace sumac::server

int main(int argc, char** argv) { return sumac::server::Main(argc, argv); }
