// Where the elements of one HDF5 dataset lie.

#ifndef SUMAC_CORE_FORMATS_HDF5_DATASET_H_
#define SUMAC_CORE_FORMATS_HDF5_DATASET_H_

#include <bitset>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/file_tensor.h"
#include "core/formats/hdf5/library.h"

namespace sumac::hdf5 {

// All that its header says of that. It holds nothing of the library's.
struct Dataset {
  static absl::StatusOr<Dataset> Read(const Session& session, hid_t id, const std::string& path,
                                      const std::string& label);

  // `shape` may be longer than the dataset along its unlimited axes; the rest is fill.
  absl::StatusOr<FileTensor> TensorIn(const std::shared_ptr<const File>& file, const Shape& shape,
                                      Description description) const;

  std::string path;
  // Its chunk shape is empty unless the dataset is chunked.
  ChunkLayout layout;
  std::vector<std::string> codec_names;
  std::bitset<kMaxRank> unlimited;
  bool chunked = false;
  // Whether chunks that reach over the edge skip all codecs.
  bool plain_edges = false;
  // Where a contiguous one begins, once it has been written; or the elements of a compact one.
  std::optional<int64_t> start;
  std::shared_ptr<const Source> elements;
};

}  // namespace sumac::hdf5

#endif  // SUMAC_CORE_FORMATS_HDF5_DATASET_H_
