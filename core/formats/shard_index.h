// The index.json that spreads a checkpoint over several .safetensors files.

#ifndef SUMAC_CORE_FORMATS_SHARD_INDEX_H_
#define SUMAC_CORE_FORMATS_SHARD_INDEX_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/tensor_file.h"
#include "core/formats/tensor_names.h"
#include "core/storage/file.h"

namespace sumac {

struct ShardIndex {
  TensorNames names;
  // For each name, an index into `shards`, which are as the index spells them.
  std::vector<uint32_t> shard_of;
  Strings shards;

  // Shards lie beside the index's path as it was given, which in a Hugging Face cache is a link.
  std::string PathOf(size_t shard) const;

  int64_t memory_bytes() const {
    return names.memory_bytes() + 4 * std::ssize(shard_of) + shards.memory_bytes();
  }
};

absl::StatusOr<std::shared_ptr<const ShardIndex>> ReadShardIndex(const File& file);

// Opens a shard only when one of its tensors is asked for, and keeps one open at a time. A tensor
// that a shard holds and the index leaves out can be read too: it is listed last, with a warning.
std::unique_ptr<TensorFile> FileOf(std::shared_ptr<const ShardIndex> index,
                                   const OpenOptions& options);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_SHARD_INDEX_H_
