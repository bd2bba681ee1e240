// NumPy's .npy format, versions 1 to 3: a Python dictionary as text, then the elements.

#ifndef SUMAC_CORE_FILES_NPY_H_
#define SUMAC_CORE_FILES_NPY_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/files/file_tensor.h"

namespace sumac {

// NumPy lets further arrays follow the first in a file. In an archive, bytes left over mean damage.
enum class Trailing : uint8_t { kAllowed, kRefused };

struct NpyArray {
  FileTensor tensor;
  int64_t bytes_after = 0;
};

// The array in the `size` bytes of `bytes`. Reads each byte of the header once, in order. Fails
// with InvalidArgument, beginning with `label`.
absl::StatusOr<NpyArray> ReadNpy(std::shared_ptr<const Source> bytes, int64_t size,
                                 Trailing trailing, std::string_view label);

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_NPY_H_
