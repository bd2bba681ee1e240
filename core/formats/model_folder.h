// The weights in a model's folder, and in the folders under it.

#ifndef SUMAC_CORE_FORMATS_MODEL_FOLDER_H_
#define SUMAC_CORE_FORMATS_MODEL_FOLDER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/formats/tensor_file.h"

namespace sumac {

// A folder with more files and folders under it than this is refused.
inline constexpr int kMaxFolderEntries = 10'000;

// The weights are each index of shards, and each .safetensors file that no index names. Where there
// is none, they are the .npz and .npy files. Hidden entries are passed over.
//
// If that is one file, the result is that file. Else a tensor is called FILE:NAME, where FILE is
// relative to the folder.
absl::StatusOr<std::unique_ptr<TensorFile>> OpenModelFolder(const OpenOptions& options,
                                                            const std::string& path);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_MODEL_FOLDER_H_
