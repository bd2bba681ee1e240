// What a file says of a tensor, beside its dtype and shape.

#ifndef SUMAC_CORE_TENSOR_DESCRIPTION_H_
#define SUMAC_CORE_TENSOR_DESCRIPTION_H_

#include <optional>
#include <string>
#include <vector>

#include "core/tensor/decoding.h"
#include "core/tensor/number.h"
#include "core/tensor/tensor.h"

namespace sumac {

// Its value is in one of `texts`, `numbers` and `json`. All text is valid UTF-8.
struct Attribute {
  std::string name;
  std::vector<std::string> texts;
  std::vector<Number> numbers;
  // Whether those are a list, and not one value.
  bool is_list = false;
  // Any other value that a Zarr array may have.
  std::string json;
};

struct Description {
  // A name for each axis, which may be empty; or none at all.
  std::vector<std::string> dimensions;
  std::vector<Attribute> attributes;
  // Empty unless the tensor is chunked.
  Shape chunk_shape;
  // In the order in which the writer applied them.
  std::vector<std::string> codecs;
  // What the attributes say of missing and packed values.
  std::optional<Decoding> decoding;
};

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_DESCRIPTION_H_
