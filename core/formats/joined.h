// One tensor of each of several files, as one.

#ifndef SUMAC_CORE_FORMATS_JOINED_H_
#define SUMAC_CORE_FORMATS_JOINED_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/file_tensor.h"

namespace sumac {

inline constexpr int kMaxJoinedFiles = 20'000;

struct JoinOptions {
  int64_t axis = 0;
  // Adds that axis, with an entry for each file.
  bool stack = false;
  // Ignores what the files say of missing and packed values.
  bool raw = false;
};

struct Joined {
  Block block;
  // The first file's, with the axis that stacking adds. Null if it has none.
  std::shared_ptr<const Description> description;
};

// `tensors` are called `name` in the files at `paths`. A single one that is not stacked is itself,
// and if `in_place` is read as by BlockInPlace. Fails as Join does, and if their dimensions' names
// differ.
absl::StatusOr<Joined> JoinTensors(std::span<const FileTensor> tensors,
                                   std::span<const std::string> paths, std::string_view name,
                                   const JoinOptions& options, bool in_place);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_JOINED_H_
