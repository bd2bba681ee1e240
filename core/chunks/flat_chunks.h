// Lets a tensor that is not chunked go the way of those that are.

#ifndef SUMAC_CORE_CHUNKS_FLAT_CHUNKS_H_
#define SUMAC_CORE_CHUNKS_FLAT_CHUNKS_H_

#include <memory>

#include "core/chunks/chunked_array.h"
#include "core/tensor/slice.h"

namespace sumac {

// Cuts `view`, which has elements, into runs of its bytes. If `transposed`, the result is the
// tensor of the reversed shape. Runs are cut short to fit a box of `within`, if that is given.
std::shared_ptr<const ChunkedArray> FlatChunks(TensorView view, bool transposed, bool remote,
                                               const Shape& within = {});

// Chunks of about 2 MiB, each a run of a row-major tensor of `spec`. They are smaller by `density`,
// the share of its storage that the tensor takes up.
Shape FlatChunkShape(const TensorSpec& spec, double density = 1);

}  // namespace sumac

#endif  // SUMAC_CORE_CHUNKS_FLAT_CHUNKS_H_
