// The values of chunked arrays in row-major order, for a client that has to send them so.

#ifndef SUMAC_CORE_CHUNKS_BANDED_SOURCE_H_
#define SUMAC_CORE_CHUNKS_BANDED_SOURCE_H_

#include "core/chunks/slab_grid.h"
#include "core/tensor/slice.h"

namespace sumac {

// A sequential source that decodes up to 256 MiB at a time, on all cores. A chunk that reaches over
// several such bands is decoded for each.
TensorView BandedView(ChunkSelection selection);

}  // namespace sumac

#endif  // SUMAC_CORE_CHUNKS_BANDED_SOURCE_H_
