// A Decoding that has been checked against a dtype. core/codecs/decode.h applies it.

#ifndef SUMAC_CORE_PLAN_DECODER_H_
#define SUMAC_CORE_PLAN_DECODER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/decoding.h"
#include "core/tensor/tensor.h"

namespace sumac {

// Decoding turns codes into *values*. A missing value has the bits of the *mark*, and no other has.
struct Decoder {
  // Fails with InvalidArgument if `decoding` makes no sense for `input`.
  static absl::StatusOr<Decoder> Of(const TensorSpec& input, const Decoding& decoding);

  // The decoding of the values themselves: it finds the marks, and changes nothing.
  Decoding OfValues() const;

  // Of the codes, with the signedness that was asked for; and of the values.
  DType code_dtype = DType::kFloat32;
  DType dtype = DType::kFloat32;
  // These are codes of `code_dtype`, as LoadNumber gives them. None is NaN.
  std::vector<Number> missing;
  std::optional<Number> least;
  std::optional<Number> most;
  bool nan_is_missing = false;
  bool mark_is_missing = false;
  bool scaled = false;
  double scale = 1;
  double offset = 0;
  // Absent for integers of which none can be missing.
  std::optional<uint64_t> mark;
  // Whether the codes are their own values.
  bool changes_nothing = false;
  // Whether they would be, if every NaN counted as a mark. Most files of floats have that decoding.
  bool only_nans = false;

  bool operator==(const Decoder&) const = default;
};

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_DECODER_H_
