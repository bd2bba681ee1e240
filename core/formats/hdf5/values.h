// HDF5's types and attributes, as ours. All of this is for within a Session.

#ifndef SUMAC_CORE_FORMATS_HDF5_VALUES_H_
#define SUMAC_CORE_FORMATS_HDF5_VALUES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/hdf5/library.h"
#include "core/tensor/description.h"

namespace sumac::hdf5 {

struct ElementType {
  DType dtype;
  bool big_endian;
};

// Fails with InvalidArgument, beginning with `label`, for a type that we lack.
absl::StatusOr<ElementType> ElementTypeOf(hid_t type, std::string_view label);

struct Attributes {
  // Those of numbers and of text.
  std::vector<Attribute> values;
  // For each axis, the address of the dataset that stands for its dimension, or HADDR_UNDEF. Empty
  // if none has one.
  std::vector<haddr_t> scales;
};

absl::StatusOr<Attributes> AttributesOf(const Session& session, hid_t object,
                                        std::string_view label);

}  // namespace sumac::hdf5

#endif  // SUMAC_CORE_FORMATS_HDF5_VALUES_H_
