// Chooses the kernels that fold one state of a plan.

#ifndef SUMAC_CORE_CPU_KERNEL_CHOICE_H_
#define SUMAC_CORE_CPU_KERNEL_CHOICE_H_

#include "core/cpu/kernels/kernels.h"
#include "core/plan/plan.h"

namespace sumac::cpu {

// What is done to a tile before a fold that has no kernel for it as it is: rare dtypes and
// quantized codes are widened to floats, and skipped NaNs replaced by a value that changes nothing.
struct Rewrite {
  WidenFn widen = nullptr;
  double zero_point = 0;
  double scale = 1;
  ReplaceNanFn replace_nan = nullptr;
  double fill = 0;
  // Of the elements that the fold gets.
  int64_t element_size = 0;

  bool needed() const { return widen != nullptr || replace_nan != nullptr; }
  bool operator==(const Rewrite&) const = default;
};

struct KernelChoice {
  Rewrite rewrite;
  // Empty for a state that no element changes.
  FoldKernel fold;
  StateKernel state;
};

KernelChoice ChooseKernels(const Plan& plan, StateKind kind);

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_KERNEL_CHOICE_H_
