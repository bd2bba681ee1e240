// Says which fold serves each kind of state and dtype. element_format.cc gives each its constants.

#ifndef SUMAC_CORE_CUDA_KERNELS_TABLE_H_
#define SUMAC_CORE_CUDA_KERNELS_TABLE_H_

#include <cstdint>

#include "core/cuda/kernel_table.h"
#include "core/cuda/kernels/fold_body.h"
#include "core/cuda/kernels/folds.h"
#include "core/cuda/kernels/gather_body.h"
#include "core/cuda/kernels/merge_body.h"

namespace sumac::cuda {

template <class Entry, class Fold>
StateKernels KernelsOf() {
  return {Entry::template Of<FoldBody<Fold>>(),
          Entry::template Of<MergeBody<typename Fold::State>>(), sizeof(typename Fold::State)};
}

template <class Entry, template <class Bits> class Fold>
StateKernels BySize(DType dtype) {
  if (SizeOf(dtype) == 1) return KernelsOf<Entry, Fold<uint8_t>>();
  if (SizeOf(dtype) == 2) return KernelsOf<Entry, Fold<uint16_t>>();
  if (SizeOf(dtype) == 4) return KernelsOf<Entry, Fold<uint32_t>>();
  return KernelsOf<Entry, Fold<uint64_t>>();
}

template <template <class Reader> class Fold>
struct OnIntegers {
  template <class Bits>
  using Type = Fold<IntegerReader<Bits>>;
};

template <class Entry, template <class Reader> class Fold,
          template <class Bits> class IntegerFold = OnIntegers<Fold>::template Type>
StateKernels ByReader(DType dtype) {
  if (!IsFloat(dtype)) return BySize<Entry, IntegerFold>(dtype);
  if (SizeOf(dtype) == 1) return KernelsOf<Entry, Fold<Float8Reader>>();
  if (SizeOf(dtype) == 2) return KernelsOf<Entry, Fold<Float16Reader>>();
  if (SizeOf(dtype) == 4) return KernelsOf<Entry, Fold<FloatReader<float>>>();
  return KernelsOf<Entry, Fold<FloatReader<double>>>();
}

template <class Entry, template <class Float> class Fold>
StateKernels ByPart(DType dtype) {
  if (dtype == DType::kComplex64) return KernelsOf<Entry, Fold<float>>();
  return KernelsOf<Entry, Fold<double>>();
}

template <class Reader>
using ValueSumFold = SumFold<Reader, false>;
template <class Reader>
using SquareSumFold = SumFold<Reader, true>;
template <class Float>
using ComplexProductFold = StateFold<ComplexReader<Float>, ComplexProduct>;
template <class Float>
using ComplexCountFold = CountFold<typename ComplexReader<Float>::Bits>;
template <class Reader>
using FloatArgFold = ArgFold<Mirrored<Reader>>;
template <class Bits>
using IntegerArgFold = ArgFold<Keyed<Bits>>;
template <class Bits>
using IntegerMomentsFold =
    MomentsFold<std::conditional_t<sizeof(Bits) == 8, BiasedReader, IntegerReader<Bits>>>;

template <class Entry>
StateKernels KernelTable<Entry>::Arithmetic(StateKind kind, DType dtype) {
  switch (kind) {
    case StateKind::kSum:
    case StateKind::kAbsSum:
      return ByReader<Entry, ValueSumFold>(dtype);
    case StateKind::kSquares:
      return ByReader<Entry, SquareSumFold>(dtype);
    case StateKind::kScaledSquares:
      return KernelsOf<Entry, StateFold<FloatReader<double>, ScaledSquares>>();
    case StateKind::kIntegerSum:
      return BySize<Entry, IntegerSumFold>(dtype);
    case StateKind::kComplexSum:
      return ByPart<Entry, ComplexSumFold>(dtype);
    case StateKind::kProduct:
      return ByReader<Entry, ProductFold>(dtype);
    case StateKind::kIntegerProduct:
      return BySize<Entry, IntegerProductFold>(dtype);
    case StateKind::kComplexProduct:
      return ByPart<Entry, ComplexProductFold>(dtype);
    default:
      return {};
  }
}

template <class Entry>
StateKernels KernelTable<Entry>::Statistics(StateKind kind, DType dtype) {
  switch (kind) {
    case StateKind::kMin:
    case StateKind::kMax:
    case StateKind::kAny:
      return ByReader<Entry, MaxFold, MaxKeyFold>(dtype);
    case StateKind::kAbsMax:
      return ByReader<Entry, MaxFold>(dtype);
    case StateKind::kAll:
      return BySize<Entry, MaxKeyFold>(dtype);
    case StateKind::kArgmin:
    case StateKind::kArgmax:
      return ByReader<Entry, FloatArgFold, IntegerArgFold>(dtype);
    case StateKind::kMoments:
      return ByReader<Entry, MomentsFold, IntegerMomentsFold>(dtype);
    case StateKind::kLogSumExp:
      return ByReader<Entry, LogSumExpFold>(dtype);
    case StateKind::kNanCount:
    case StateKind::kNonfiniteCount:
      return IsComplex(dtype) ? ByPart<Entry, ComplexCountFold>(dtype)
                              : BySize<Entry, CountFold>(dtype);
    case StateKind::kZeroCount:
      return {nullptr, Entry::template Of<MergeBody<NanCount>>(), sizeof(NanCount)};
    default:
      return {};
  }
}

template <class Entry>
Kernel KernelTable<Entry>::Gather() {
  return Entry::template Of<GatherBody>();
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_TABLE_H_
