// Parses the two JSON documents of the safetensors format, in memory that follows their size.

#ifndef SUMAC_CORE_FORMATS_JSON_HEADERS_H_
#define SUMAC_CORE_FORMATS_JSON_HEADERS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/tensor_names.h"
#include "core/tensor/tensor.h"

namespace sumac {

// The lists have an item for each tensor. Its numbers are not negative, and otherwise unchecked.
struct SafetensorsHeader {
  struct Entry {
    // Its bytes, counted from the end of the header.
    int64_t begin = 0;
    int64_t end = 0;
    // Its shape begins here in `sizes`, which has only the first kMaxRank sizes of each.
    uint32_t first_size = 0;
    uint32_t rank = 0;
  };

  Strings names;
  Strings dtypes;
  std::vector<Entry> entries;
  std::vector<int64_t> sizes;
};

struct ShardMap {
  Strings names;
  // For each name, an index into `shards`.
  std::vector<uint32_t> shard_of;
  // Each once, relative to the index's folder.
  Strings shards;
};

// Both keep the document's order, and fail with InvalidArgument, beginning with `label`.
absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string json, std::string_view label);
absl::StatusOr<ShardMap> ParseShardIndex(std::string json, std::string_view label);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_JSON_HEADERS_H_
