// The kernels of min, max and abs_max. policy-inl.h says what a policy is.

#include "core/ops/extremes.h"

#include "core/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/extremes.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "core/cpu/kernels/extreme-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

FoldKernel Find(StateKind kind, DType dtype) {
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

}  // namespace
}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sumac::cpu {

HWY_EXPORT(Find);

FoldKernel FindExtremeKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(Find)(kind, dtype);
}

}  // namespace sumac::cpu
#endif  // HWY_ONCE
