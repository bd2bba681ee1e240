// A file's *directory* is the part that names its tensors: a header, or all of an index.

#ifndef SUMAC_CORE_FILES_DIRECTORY_H_
#define SUMAC_CORE_FILES_DIRECTORY_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/files/file.h"
#include "core/files/format.h"
#include "core/files/shard_index.h"
#include "core/files/tensor_file.h"
#include "core/files/tensor_table.h"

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

#endif  // SUMAC_CORE_FILES_DIRECTORY_H_
