// Parses the JSON documents of Zarr, versions 2 and 3.

#ifndef SUMAC_CORE_FORMATS_ZARR_METADATA_H_
#define SUMAC_CORE_FORMATS_ZARR_METADATA_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/chunks/chunked_array.h"
#include "core/tensor/description.h"

namespace sumac::zarr {

// A *shard* is one object that holds a box of chunks, and an index of where each lies.
struct Sharding {
  // How many chunks it has along each axis, and the axes of its index from the slowest on.
  Shape chunks;
  Shape order;
  bool index_first = false;
  bool big_endian = false;
  // Only checksums.
  std::vector<Codec> codecs;

  int64_t index_bytes() const {
    return 16 * TensorSpec{DType::kUint8, chunks}.elements() + 4 * std::ssize(codecs);
  }
};

struct ArrayMetadata {
  ChunkLayout layout;
  Description description;
  // An object's key is this, and then its index with `separator` between the numbers.
  std::string key_prefix;
  char separator = '.';
  std::optional<Sharding> sharding;
};

// All fail with InvalidArgument, beginning with `label`.

// Of .zarray and .zattrs, which is "{}" if there is none.
absl::StatusOr<ArrayMetadata> ParseVersion2(std::string_view array, std::string_view attributes,
                                            const std::string& label);

// Of zarr.json. Nothing for a group.
absl::StatusOr<std::optional<ArrayMetadata>> ParseVersion3(std::string_view node,
                                                           const std::string& label);

// The paths of the arrays in .zmetadata, or in a group's zarr.json. Nothing if it has no such list.
absl::StatusOr<std::optional<std::vector<std::string>>> ParseConsolidated(std::string_view document,
                                                                          const std::string& label);

}  // namespace sumac::zarr

#endif  // SUMAC_CORE_FORMATS_ZARR_METADATA_H_
