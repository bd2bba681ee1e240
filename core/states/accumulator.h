// Holds the states of all outputs of one query. It takes parts, and ends saved or finished.

#ifndef SUMAC_CORE_STATES_ACCUMULATOR_H_
#define SUMAC_CORE_STATES_ACCUMULATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/cpu/kernels/kernels.h"
#include "core/states/state_format.h"

namespace sumac {

// The states that are handled in one turn on a worker: at most 192 KiB of one kind.
inline constexpr int64_t kStatesInTurn = 4096;

// Not thread-safe. Parts come from BlockStates and StateMerger.
class Accumulator {
 public:
  // Allocates `format->size()` bytes. Saving needs no more, and finishing needs the results.
  static absl::StatusOr<Accumulator> Create(std::shared_ptr<const StateFormat> format);

  // Begins a part that has `reduced` elements behind each output. Fails with InvalidArgument if
  // that makes more than the whole tensor has, or more than kMostReducedInState.
  absl::Status BeginPart(int64_t reduced);
  // Takes `count` of that part's states, from `first` on within their section. Each must come once.
  void Add(size_t section, int64_t first, int64_t count, const std::byte* states);

  // After the last part, call one of these until it gives false. Each call is one turn.
  bool Save();
  // Fails as a reduction of all the parts would: for an integer that does not fit, and for an arg
  // of no elements.
  absl::StatusOr<bool> Finish();

  // The result of each op, or the saved state as one tensor of bytes.
  std::vector<Tensor> TakeResults() { return std::move(results_); }

 private:
  Accumulator(std::shared_ptr<const StateFormat> format, Buffer bytes);

  std::byte* StatesAt(size_t section, int64_t output);
  absl::StatusOr<bool> FinishSweep();

  std::shared_ptr<const StateFormat> format_;
  // For each section.
  std::vector<cpu::StateKernel> kernels_;
  // The states lie where they are saved.
  Buffer bytes_;
  int64_t parts_ = 0;
  int64_t reduced_ = 0;
  // The bytes that Save, or the outputs that Finish, has dealt with.
  int64_t done_ = 0;
  uint32_t checksum_ = 0;
  std::vector<Tensor> results_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_ACCUMULATOR_H_
