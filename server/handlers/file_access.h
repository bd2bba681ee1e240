// Opens files under the data root for one call, on a thread where that harms no other call.
//
// Nearly every file opens in microseconds, and so that is first tried on a CPU worker. One with a
// large directory would hold the worker for up to a second, and take a multiple of its size in
// memory. Then the work is done anew on the server's one thread for slow files.

#ifndef SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_
#define SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_

#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "core/formats/tensor_file.h"
#include "server/transport/call.h"

namespace sumac::server {

// A member of its call, for one piece of work at a time.
class FileAccess {
 public:
  explicit FileAccess(Call& call) : call_(call) {}

  // Runs `work`, which may block and may be run twice, and then `step` on its result.
  template <typename Work, typename Step>
  void Run(Work work, Step step) {
    call_.Offload(
        [this, work] {
          hurry_ = {.until = Clock::now() + kTimeOnWorker};
          return work();
        },
        [this, work, step](auto result) {
          if (!hurry_.gave_up) return step(std::move(result));
          Close();
          hurry_ = {.until = Clock::time_point::max(), .slow_is_fine = true};
          call_.Offload(work, step, &call_.runtime().slow_files);
          return absl::OkStatus();
        });
  }

  // For the work. The file stays open until Close or the next path, so that the items of a batch
  // share it. Fails with FailedPrecondition if the server has no data root.
  absl::StatusOr<TensorFile*> Open(const std::string& path);
  // For work that goes on for long: whether to go on. If not, its result is not used.
  bool HasTime() { return !hurry_.IsOver() && call_.stop()->Check().ok(); }

  // Call it before any wait, since the file's directory may by then be in no cache and no budget.
  void Close() { file_.reset(); }

 private:
  static constexpr std::chrono::milliseconds kTimeOnWorker{2};

  Call& call_;
  Hurry hurry_;
  std::string path_;
  std::unique_ptr<TensorFile> file_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_
