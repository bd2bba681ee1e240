// What NumPy calls our dtypes, as in the `descr` of a .npy file.

#ifndef SUMAC_CORE_FORMATS_NUMPY_DTYPES_H_
#define SUMAC_CORE_FORMATS_NUMPY_DTYPES_H_

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor/dtype.h"

namespace sumac {

// Such as "f4". Empty for a dtype that NumPy lacks.
std::string NumpyTypeCode(DType dtype);

// Takes any name that NumPy or ml_dtypes has, such as "f4", "f", "single" or "float32", without a
// mark of byte order. C's `long` has 64 bits, as it has for NumPy on Linux.
std::optional<DType> ParseNumpyDType(std::string_view name);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_NUMPY_DTYPES_H_
