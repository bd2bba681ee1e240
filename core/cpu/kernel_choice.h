// Chooses the kernels that fold one state of a plan.

#ifndef SUMAC_CORE_CPU_KERNEL_CHOICE_H_
#define SUMAC_CORE_CPU_KERNEL_CHOICE_H_

#include <optional>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/marked_fold.h"
#include "core/plan/plan.h"

namespace sumac::cpu {

// What is done to a tile before a fold that has no kernel for it as it is: rare dtypes and
// quantized codes are widened to floats, and skipped NaNs and missing values replaced by a value
// that changes nothing.
struct Rewrite {
  WidenFn widen = nullptr;
  double zero_point = 0;
  double scale = 1;
  ReplaceNanFn replace_nan = nullptr;
  ReplaceMarksFn replace_marks = nullptr;
  // For what either replaces; and for the NaNs that are not missing, where marks are replaced.
  double fill = 0;
  std::optional<double> nan_fill;
  // Of the elements that the fold gets.
  int64_t element_size = 0;

  bool needed() const {
    return widen != nullptr || replace_nan != nullptr || replace_marks != nullptr;
  }
  bool operator==(const Rewrite&) const = default;
};

struct KernelChoice {
  Rewrite rewrite;
  FoldKernel fold;
  // Takes its place if it is empty, or if replacing the marks has met a NaN.
  MarkedFoldFn marked_fold = nullptr;
  StateKernel state;

  // False for a state that no element changes.
  bool folds() const { return fold || marked_fold != nullptr; }
};

KernelChoice ChooseKernels(const Plan& plan, StateKind kind);

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_KERNEL_CHOICE_H_
