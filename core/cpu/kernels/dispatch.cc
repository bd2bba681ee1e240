// Chooses among the SIMD targets. CMake compiles the other kernels once for each, into a namespace
// of that target's.

#include "core/cpu/kernels/kernels.h"
#include "hwy/highway.h"

namespace sumac::cpu {

#define SUMAC_DECLARE_KERNELS(TARGET, NAMESPACE)                \
  namespace NAMESPACE {                                         \
  decltype(cpu::FindSumKernel) FindSumKernel;                   \
  decltype(cpu::FindProductKernel) FindProductKernel;           \
  decltype(cpu::FindExtremeKernel) FindExtremeKernel;           \
  decltype(cpu::FindArgKernel) FindArgKernel;                   \
  decltype(cpu::FindCountKernel) FindCountKernel;               \
  decltype(cpu::FindStatisticKernel) FindStatisticKernel;       \
  decltype(cpu::FindStateKernel) FindStateKernel;               \
  decltype(cpu::FindWidenKernel) FindWidenKernel;               \
  decltype(cpu::FindReplaceNanKernel) FindReplaceNanKernel;     \
  decltype(cpu::FindReplaceMarksKernel) FindReplaceMarksKernel; \
  decltype(cpu::FindRegroupKernel) FindRegroupKernel;           \
  int64_t Target();                                             \
  }
HWY_VISIT_TARGETS(SUMAC_DECLARE_KERNELS)

HWY_EXPORT(FindSumKernel);
FoldKernel FindSumKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindSumKernel)(kind, dtype);
}

HWY_EXPORT(FindProductKernel);
FoldKernel FindProductKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindProductKernel)(kind, dtype);
}

HWY_EXPORT(FindExtremeKernel);
FoldKernel FindExtremeKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindExtremeKernel)(kind, dtype);
}

HWY_EXPORT(FindArgKernel);
FoldKernel FindArgKernel(StateKind kind, DType dtype, bool skip_nan) {
  return HWY_DYNAMIC_DISPATCH(FindArgKernel)(kind, dtype, skip_nan);
}

HWY_EXPORT(FindCountKernel);
FoldKernel FindCountKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindCountKernel)(kind, dtype);
}

HWY_EXPORT(FindStatisticKernel);
FoldKernel FindStatisticKernel(StateKind kind, DType dtype, bool skip_nan) {
  return HWY_DYNAMIC_DISPATCH(FindStatisticKernel)(kind, dtype, skip_nan);
}

HWY_EXPORT(FindStateKernel);
StateKernel FindStateKernel(StateKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindStateKernel)(kind, dtype);
}

HWY_EXPORT(FindWidenKernel);
WidenFn FindWidenKernel(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(FindWidenKernel)(from, to);
}

HWY_EXPORT(FindReplaceNanKernel);
ReplaceNanFn FindReplaceNanKernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindReplaceNanKernel)(dtype);
}

HWY_EXPORT(FindReplaceMarksKernel);
ReplaceMarksFn FindReplaceMarksKernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(FindReplaceMarksKernel)(dtype);
}

HWY_EXPORT(FindRegroupKernel);
RegroupKernel FindRegroupKernel(int64_t element_size) {
  return HWY_DYNAMIC_DISPATCH(FindRegroupKernel)(element_size);
}

HWY_EXPORT(Target);
const char* SimdTarget() {
  const int64_t target = HWY_DYNAMIC_DISPATCH(Target)();
  // Highway has a name of its own for it.
  return target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
}

}  // namespace sumac::cpu
