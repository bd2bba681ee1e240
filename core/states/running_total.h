// What the contributions to one tensor of an accumulator have come to. It can be finished or saved
// any number of times, and added to in between.
//
// In general it is a saved state, and a contribution is reduced to another, which is merged into
// it. For an elementwise mean that would be 32 bytes an element, so sums and means of narrow floats
// that reduce no axis are kept as one float64 an element, and take the elements as they are.

#ifndef SUMAC_CORE_STATES_RUNNING_TOTAL_H_
#define SUMAC_CORE_STATES_RUNNING_TOTAL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/states/state_format.h"

namespace sumac {

// What one tensor of one contribution adds.
struct Addend {
  // Reads the head of the saved state of a sweep. Fails with InvalidArgument.
  static absl::StatusOr<Addend> OfState(Buffer state);

  // Elements, or the bytes of a saved state.
  Tensor tensor;
  // Null for elements.
  std::shared_ptr<const StateFormat> format = nullptr;
  int64_t reduced = 0;
};

// Its work comes in steps that are short turns, and may run at once and in any order. Adding must
// not overlap with any other use.
class RunningTotal {
 public:
  // Whether it can take tensors of `spec` as they are, if they are not decoded and have no
  // operands.
  static bool TakesElements(const TensorSpec& spec, const Reduction& reduction);
  static int64_t BytesForElements(const TensorSpec& spec);
  static int64_t BytesFor(const Addend& first);

  // It has no value until `first` has been added.
  static absl::StatusOr<RunningTotal> For(const Addend& first, const Reduction& reduction);
  // These take what Save wrote, from outside, and fail with InvalidArgument.
  static absl::StatusOr<RunningTotal> OfSavedSums(const TensorSpec& spec,
                                                  const Reduction& reduction, Buffer saved);
  static absl::StatusOr<RunningTotal> OfSavedState(Buffer saved);

  // Null if it takes elements, which are then of `spec()`.
  const StateFormat* format() const { return format_.get(); }
  const TensorSpec& spec() const { return spec_; }
  std::span<const ResultPlan> results() const { return plan_.results; }
  int64_t size() const { return bytes_.size(); }
  int64_t steps() const;

  // Fails with InvalidArgument, and a message that goes on from the tensor's name: "has the shape".
  absl::Status CheckFits(const Addend& addend) const;
  // Call BeginAdding, and then Add for each step. A state has been weighed already.
  void BeginAdding(const Addend& addend);
  void Add(const Addend& addend, double weight, int64_t step);

  // `results` are allocated. Fails with OutOfRange for an integer that does not fit.
  absl::Status Finish(double total_weight, int64_t step, std::span<Tensor> results);
  // Writes `size()` bytes.
  void Save(std::byte* out) const;

 private:
  struct Outputs {
    int64_t first;
    int64_t count;
  };

  static absl::StatusOr<RunningTotal> Plain(const TensorSpec& spec, const Reduction& reduction);
  static RunningTotal OfFormat(std::shared_ptr<const StateFormat> format);
  Outputs OutputsOf(int64_t step) const;

  TensorSpec spec_;
  std::shared_ptr<const StateFormat> format_;
  Plan plan_;
  Buffer bytes_;
  int64_t outputs_in_step_ = 1;
  int64_t reduced_ = 0;
  int64_t addends_ = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_RUNNING_TOTAL_H_
