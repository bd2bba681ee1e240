// A file's *directory* is the part that names its tensors: a header, or all of an index.

#ifndef SUMAC_CORE_FORMATS_DIRECTORY_H_
#define SUMAC_CORE_FORMATS_DIRECTORY_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/formats/format.h"
#include "core/formats/shard_index.h"
#include "core/formats/tensor_file.h"
#include "core/formats/tensor_table.h"
#include "core/formats/zarr/zipped.h"

namespace sumac {

// Parsed, immutable, and cheap to copy.
struct Directory {
  Format format = Format::kNpy;
  // One of these.
  std::shared_ptr<const TensorTable> table;
  std::shared_ptr<const ShardIndex> index;
  std::shared_ptr<const ZippedZarr> zarr;

  int64_t memory_bytes() const {
    return table != nullptr   ? table->memory_bytes()
           : index != nullptr ? index->memory_bytes()
                              : zarr->memory_bytes();
  }
};

// Takes it from the cache, or parses it and adds it there. Fails as TensorFile::Open does, and with
// Aborted if it gives up in a hurry.
absl::StatusOr<Directory> ReadDirectory(const OpenOptions& options, const std::string& path);

absl::StatusOr<std::unique_ptr<TensorFile>> FileOf(const Directory& directory,
                                                   const OpenOptions& options);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_DIRECTORY_H_
