// A tensor as a file holds it.

#ifndef SUMAC_CORE_FORMATS_FILE_TENSOR_H_
#define SUMAC_CORE_FORMATS_FILE_TENSOR_H_

#include <bit>
#include <cstdint>
#include <memory>

#include "core/query/block.h"
#include "core/storage/file.h"
#include "core/tensor/description.h"

namespace sumac {

struct FileTensor {
  // With the shape that NumPy would show.
  TensorSpec spec;
  // If set, `source` holds the row-major tensor of the reversed shape.
  bool fortran_order = false;
  // Little-endian, whatever the file is. A read fails with InvalidArgument if the file turns out to
  // be damaged or has shrunk. A sequential one serves one reader at a time, who may start over.
  std::shared_ptr<const Source> source;
  // Where those bytes lie in a file, if they lie there just so.
  struct {
    std::shared_ptr<const File> file;
    int64_t start = 0;
  } place;
  // Whether reading `source` may wait for a network.
  bool remote = false;
  // If set, it takes the place of `source`.
  std::shared_ptr<const ChunkedArray> chunks;
  // Null for a format that says nothing more.
  std::shared_ptr<const Description> description;
};

// A tensor whose elements are a run of `file` from `start` on, which must hold them all.
FileTensor TensorAt(const std::shared_ptr<const File>& file, int64_t start, TensorSpec spec,
                    std::endian order);

// Its elements are copied as they are read. It has the file's own decoding.
Block BlockOf(const FileTensor& tensor);

// The same, but read in place if it is in the page cache. The block's `verify` must then be called.
Block BlockInPlace(const FileTensor& tensor);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_FILE_TENSOR_H_
