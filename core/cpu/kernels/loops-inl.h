// Makes the kernels of a policy, which policy-inl.h describes.

#if defined(SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
#undef SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
#else
#define SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
#endif

#include "core/cpu/kernels/columns-inl.h"
#include "core/cpu/kernels/panels-inl.h"
#include "core/cpu/kernels/rows-inl.h"
#include "core/cpu/kernels/short_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

template <class P, class ForLongRows>
void FoldRows(const Matrix& matrix, int64_t first_index, const Sink& sink) {
  if constexpr (HasJoin<P>) {
    if (IsShortRow<P>(matrix.columns)) return FoldShortRows<P>(matrix, first_index, sink);
  }
  Matrix panel = matrix;
  Sink to = sink;
  for (int64_t i = 0; i < matrix.panels; ++i, to.fresh = false) {
    FoldLongRows<ForLongRows>(panel, first_index + i * matrix.columns, to);
    panel.data += matrix.rows * matrix.stride * P::kParts * sizeof(typename P::Element);
  }
}

template <class P>
void FoldColumns(const Matrix& matrix, int64_t first_index, const Sink& sink) {
  (matrix.panels > 1 ? FoldPanels<P> : FoldStrips<P>)(matrix, first_index, sink);
}

template <class P>
bool Writes(const Finishing& finishing, bool by_rows) {
  if constexpr (HasWrite<P>) {
    const size_t size = finishing.reduced;
    return (by_rows ? IsShortRow<P>(size) : size <= P::kColumnSteps) && P::Writes(finishing);
  }
  return false;
}

// Long rows may have a policy of their own.
template <class P, class ForLongRows = P>
FoldKernel KernelOf() {
  return {&FoldRows<P, ForLongRows>, &FoldColumns<P>, &Writes<P>};
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
