// Opens files for one call, on a thread where that harms no other call.
//
// Nearly every file opens in microseconds, and so that is first tried on a CPU worker. One with a
// large directory would hold the worker for up to a second, and take a multiple of its size in
// memory. Then the work is done anew on the server's one thread for slow files. A remote file
// is opened on a thread of its own from the start.

#ifndef SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_
#define SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/joined.h"
#include "core/formats/tensor_file.h"
#include "core/storage/waiting.h"
#include "server/transport/call.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// A member of its call, for one piece of work at a time.
class FileAccess {
 public:
  explicit FileAccess(Call& call) : call_(call) {}

  // Runs `work`, which opens `files`, may block and may be run twice, and then `step` on its
  // result.
  template <typename Work, typename Step>
  void Run(std::span<const v1::FileTensor* const> files, Work work, Step step) {
    auto at_leisure = [this, work] {
      hurry_ = {.until = Clock::time_point::max(), .slow_is_fine = true};
      const StopScope scope(call_.stop().get());
      const ActivityScope reading(Activity::kReading);
      return work();
    };
    remote_ = std::ranges::any_of(files,
                                  [this](const v1::FileTensor* named) { return IsRemote(*named); });
    if (remote_) return call_.Offload(at_leisure, step, Call::On::kThreadOfItsOwn);
    auto in_haste = [this, work] {
      hurry_ = {.until = Clock::now() + kTimeOnWorker};
      const ActivityScope reading(Activity::kReading);
      return work();
    };
    auto then = [this, at_leisure, step](auto result) {
      if (!hurry_.gave_up) return step(std::move(result));
      Close();
      call_.Offload(at_leisure, step, Call::On::kSlowFileThread);
      return absl::OkStatus();
    };
    // The next item of a batch is often still on the worker, and quicker than waking another.
    if (std::this_thread::get_id() == worker_ && Clock::now() < turn_ends_) {
      return call_.Resume(then)(in_haste());
    }
    call_.Offload(
        [this, in_haste] {
          worker_ = std::this_thread::get_id();
          turn_ends_ = Clock::now() + kTurn;
          return in_haste();
        },
        then);
  }

  // For the work. The file stays open until Close or the next path, so that the items of a batch
  // share it. Fails as Grant::FindFile and TensorFile::Open do.
  absl::StatusOr<TensorFile*> Open(const std::string& path, const std::string& wanted = "");
  // For the work. Adds the files' warnings to `warnings`. `in_place` is as JoinTensors'.
  absl::StatusOr<Joined> Find(const v1::FileTensor& named, std::vector<std::string>& warnings,
                              bool in_place = true);
  // For work that goes on for long: whether to go on. If not, its result is not used.
  bool HasTime() { return !hurry_.IsOver() && call_.stop()->Check().ok(); }

  // Call it before any wait, since the file's directory may by then be in no cache and no budget.
  void Close() { file_.reset(); }

 private:
  static constexpr std::chrono::milliseconds kTimeOnWorker{2};
  static constexpr std::chrono::microseconds kTurn{250};

  bool IsRemote(const v1::FileTensor& files) const;
  absl::StatusOr<std::unique_ptr<TensorFile>> OpenAnew(const std::string& path,
                                                       const std::string& wanted);
  absl::StatusOr<Joined> FindSeveral(const v1::FileTensor& named,
                                     std::vector<std::string>& warnings);

  Call& call_;
  bool remote_ = false;
  Hurry hurry_;
  // Where the latest work ran, and until when more may follow it there.
  std::thread::id worker_;
  Clock::time_point turn_ends_;
  std::string path_;
  std::unique_ptr<TensorFile> file_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_FILE_ACCESS_H_
