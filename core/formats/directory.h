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
#include "core/storage/file.h"

namespace sumac {

// Parsed, immutable, and cheap to copy.
struct Directory {
  Format format = Format::kNpy;
  // The second for Format::kShardIndex, and else the first.
  std::shared_ptr<const TensorTable> table;
  std::shared_ptr<const ShardIndex> index;
};

// Takes it from the cache, or parses it and adds it there. Fails as TensorFile::Open does, and with
// Aborted if it gives up in a hurry.
absl::StatusOr<Directory> ReadDirectory(const OpenOptions& options, const std::string& path);

std::unique_ptr<TensorFile> FileOf(const Directory& directory, const OpenOptions& options);

absl::StatusOr<Descriptor> OpenFolder(const OpenOptions& options, const std::string& path);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_DIRECTORY_H_
