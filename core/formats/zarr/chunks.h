// Where the chunks of one Zarr array lie: each in an object of its own, or in shards.

#ifndef SUMAC_CORE_FORMATS_ZARR_CHUNKS_H_
#define SUMAC_CORE_FORMATS_ZARR_CHUNKS_H_

#include <functional>
#include <memory>
#include <string>

#include "core/formats/file_tensor.h"
#include "core/formats/zarr/metadata.h"
#include "core/storage/storage.h"

namespace sumac::zarr {

// The array in the folder `path`. `verify` is its ChunkedArray::Verify.
FileTensor TensorOf(ArrayMetadata metadata, std::shared_ptr<const Storage> storage,
                    std::string path, std::function<absl::Status()> verify);

}  // namespace sumac::zarr

#endif  // SUMAC_CORE_FORMATS_ZARR_CHUNKS_H_
