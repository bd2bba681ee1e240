// NumPy's .npy format, versions 1 to 3: a Python dictionary as text, then the elements.

#ifndef SUMAC_CORE_FORMATS_NPY_H_
#define SUMAC_CORE_FORMATS_NPY_H_

#include <bit>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/file_tensor.h"
#include "core/formats/tensor_table.h"
#include "core/storage/file.h"

namespace sumac {

// NumPy lets further arrays follow the first in a file. In an archive, bytes left over mean damage.
enum class Trailing : uint8_t { kAllowed, kRefused };

struct NpyHeader {
  TensorSpec spec;
  bool fortran_order = false;
  std::endian byte_order = std::endian::little;
  // Where the elements begin.
  int64_t start = 0;

  // The array, if `bytes` holds what the header was read from.
  FileTensor TensorIn(std::shared_ptr<const Source> bytes) const;
};

// The header of the array in the `size` bytes of `bytes`. Reads each byte of it once, in order.
// Fails with InvalidArgument, beginning with `label`.
absl::StatusOr<NpyHeader> ReadNpyHeader(const Source& bytes, int64_t size, Trailing trailing,
                                        std::string_view label);

absl::StatusOr<std::shared_ptr<TensorTable>> OpenNpy(const std::shared_ptr<const File>& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_NPY_H_
