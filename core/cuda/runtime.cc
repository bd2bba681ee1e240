#include "core/cuda/runtime.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::cuda {

void Fault::Set(std::string_view cause) {
  std::call_once(setting_, [&] {
    cause_ = cause;
    set_.store(true, std::memory_order_release);
  });
}

absl::Status Runtime::fault() const {
  const std::string* const cause = own_.cause() != nullptr ? own_.cause() : of_all_->cause();
  if (cause == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("GPU ", properties_.index, " (", properties_.name, ") is down: ", *cause));
}

absl::Status Runtime::Fail(std::string_view cause) {
  if (of_all_->cause() == nullptr) own_.Set(cause);
  return fault();
}

absl::Status Runtime::FailAll(std::string_view cause) {
  of_all_->Set(absl::StrCat("on GPU ", properties_.index, ", ", cause,
                            "; after that CUDA works on no GPU until the server restarts"));
  return fault();
}

absl::Status Memory::Grow(Runtime& runtime, int64_t bytes, Queue queue) {
  if (size() >= bytes) return absl::OkStatus();
  *this = {};
  ABSL_ASSIGN_OR_RETURN(*this, Allocate(runtime, MemoryKind::kScratch, bytes, queue));
  return absl::OkStatus();
}

absl::StatusOr<Memory> Memory::Allocate(Runtime& runtime, MemoryKind kind, int64_t bytes,
                                        Queue queue) {
  Memory memory;
  memory.size_ = (std::max<int64_t>(bytes, 1) + kChunk - 1) / kChunk * kChunk;
  ABSL_ASSIGN_OR_RETURN(std::byte* const data, runtime.Allocate(kind, memory.size_, queue));
  memory.data_ = {data, Release{&runtime, kind, queue}};
  return memory;
}

absl::Status OldDriverError(int driver_version, int needed_version) {
  const int major = needed_version / 1000;
  const std::string needed = absl::StrCat("this build needs one for CUDA ", major,
                                          major == 12   ? ", which is release 525 or later"
                                          : major == 13 ? ", which is release 580 or later"
                                                        : "");
  if (driver_version == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("this machine or container has no NVIDIA driver, and ", needed));
  }
  return absl::FailedPreconditionError(absl::StrCat("the NVIDIA driver is for CUDA ",
                                                    driver_version / 1000, ".",
                                                    driver_version % 1000 / 10, ", and ", needed));
}

}  // namespace sumac::cuda
