// The index.json that spreads a checkpoint over several .safetensors files.

#ifndef SUMAC_CORE_FILES_SHARD_INDEX_H_
#define SUMAC_CORE_FILES_SHARD_INDEX_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/files/file.h"
#include "core/files/tensor_table.h"

namespace sumac {

// Opens a shard only when one of its tensors is asked for, and keeps one open at a time. Shards lie
// beside the index's path as it was given, which in a Hugging Face cache is a link. A tensor that a
// shard holds and the index leaves out can be read too: it is listed last, with a warning.
absl::StatusOr<std::unique_ptr<TensorTable>> OpenShardIndex(const File& index,
                                                            FileOpener open_shard);

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_SHARD_INDEX_H_
