// Folds decoded values one at a time, and leaves the missing ones out. It is for the rare cases in
// which no value can stand in for a missing one: 64-bit integers, and args among NaNs.

#ifndef SUMAC_CORE_CPU_MARKED_FOLD_H_
#define SUMAC_CORE_CPU_MARKED_FOLD_H_

#include <cstdint>

#include "core/cpu/kernels/kernels.h"

namespace sumac::cpu {

// As FoldKernel's Rows or Columns, for a sink of states.
using MarkedFoldFn = void (*)(const Matrix& matrix, bool by_rows, int64_t first_index,
                              uint64_t mark, const Sink& sink);

// For any state of int64 or uint64, and for the args of float32 or float64.
MarkedFoldFn FindMarkedFold(StateKind kind, DType dtype);

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_MARKED_FOLD_H_
