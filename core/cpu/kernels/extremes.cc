// The kernels of min, max and abs_max. policy-inl.h says what a policy is.

#include "core/ops/extremes.h"

#include "core/cpu/kernels/extreme-inl.h"
#include "core/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {}  // namespace

FoldKernel FindExtremeKernel(StateKind kind, DType dtype) {
  return VisitElement(dtype, [=]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T> || HalfFloat<T>) {
      if (kind == StateKind::kAbsMax)
        return KernelOf<ExtremeLanes<End::kMax, T, Key::kMagnitude>>();
    }
    if constexpr (WideFloat<T> || HalfFloat<T> || std::is_integral_v<T>) {
      if (kind == StateKind::kMin) return KernelOf<ExtremeLanes<End::kMin, T>>();
      if (kind == StateKind::kMax) return KernelOf<ExtremeLanes<End::kMax, T>>();
    }
    return {};
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
