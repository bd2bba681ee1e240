// Parses the two JSON documents of the safetensors format, in memory that follows their size.

#ifndef SUMAC_CORE_FILES_JSON_HEADERS_H_
#define SUMAC_CORE_FILES_JSON_HEADERS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/tensor.h"

namespace sumac {

// One tensor, as a header describes it. Its numbers are not negative, and otherwise unchecked.
struct SafetensorsEntry {
  std::string name;
  std::string dtype;
  Shape shape;
  // Its bytes, counted from the end of the header.
  int64_t begin = 0;
  int64_t end = 0;
};

struct ShardEntry {
  std::string name;
  // Relative to the index's folder.
  std::string shard;
};

// Moves the names out of either kind of entries.
template <class Entry>
std::vector<std::string> TakeNames(std::vector<Entry>& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (Entry& entry : entries) names.push_back(std::move(entry.name));
  return names;
}

// Both keep the document's order, and fail with InvalidArgument, beginning with `label`.
absl::StatusOr<std::vector<SafetensorsEntry>> ParseSafetensorsHeader(std::string json,
                                                                     std::string_view label);
absl::StatusOr<std::vector<ShardEntry>> ParseShardIndex(std::string json, std::string_view label);

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_JSON_HEADERS_H_
