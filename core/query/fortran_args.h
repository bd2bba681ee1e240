// Finds args over several axes of a tensor in Fortran order, in one pass over it as it lies.
//
// The first of equal values in row-major order is not the first in the file's order. But along one
// axis the two orders agree. So the kernels reduce only the longest of the axes, which gives few
// *candidates*: for `argmax` of [256, 655360], the 256 rows' maxima and where they are. The best
// candidate with the least row-major index is the answer.

#ifndef SUMAC_CORE_QUERY_FORTRAN_ARGS_H_
#define SUMAC_CORE_QUERY_FORTRAN_ARGS_H_

#include <bitset>

#include "core/query/query.h"

namespace sumac {

// Sets the reduction and the completion of a query whose input is the reversed tensor, and whose
// plan and `axes` are still the caller's. Returns false, and changes nothing, if there would be too
// many candidates or an op does not follow from them.
bool ReduceArgsInTwoSteps(std::bitset<kMaxRank> axes, ResolvedQuery& query);

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_FORTRAN_ARGS_H_
