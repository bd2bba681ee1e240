// A tensor as a file holds it, and the ways to use one that hide the order of its elements.

#ifndef SUMAC_CORE_FILES_FILE_TENSOR_H_
#define SUMAC_CORE_FILES_FILE_TENSOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/files/file.h"
#include "core/plan/plan.h"
#include "core/tensor/slice.h"

namespace sumac {

struct FileTensor {
  // With the shape that NumPy would show.
  TensorSpec spec;
  // If set, `stored` holds the row-major tensor of the reversed shape.
  bool fortran_order = false;
  // Little-endian, whatever the file is. A read fails with InvalidArgument if the file turns out to
  // be damaged or has shrunk. A sequential one serves one reader at a time, who may start over.
  std::shared_ptr<const Source> stored;
  // Where those bytes lie in a file, if they lie there just so.
  struct {
    std::shared_ptr<const File> file;
    int64_t start = 0;
  } place;
};

// What to run, or to send to a server, in place of a caller's reduction of a file's tensor.
struct FileReduction {
  TensorView input;
  Reduction reduction;
  // The plan of what the caller asked for.
  Plan asked;
  // The most memory that `input.source` and `restore` allocate.
  int64_t memory_bytes = 0;
  // Makes the results of `reduction` those of `asked`. Null if they are that already.
  std::function<absl::Status(std::vector<Tensor>&)> restore;
};

// Reads no elements. Fails as ApplySlices and MakePlan do, in terms of the caller's shape and axes.
absl::StatusOr<FileReduction> PrepareReduction(const FileTensor& tensor,
                                               std::span<const Slice> slices,
                                               const Reduction& reduction);

// The selected elements in row-major order. For Fortran order that is a sequential source, which
// transposes in bounded memory and is slower than PrepareReduction's.
absl::StatusOr<TensorView> RowMajorView(const FileTensor& tensor,
                                        std::span<const Slice> slices = {});

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_FILE_TENSOR_H_
