// Tells a file's format from its first bytes.

#ifndef SUMAC_CORE_FORMATS_FORMAT_H_
#define SUMAC_CORE_FORMATS_FORMAT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace sumac {

enum class Format : uint8_t { kNpy, kZip, kSafetensors, kShardIndex, kNetcdf3, kHdf5 };

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The most that a file may spend on naming its tensors, which bounds the memory that opening it
// takes. The index of a checkpoint with 200,000 tensors has about 20 MiB.
inline constexpr int64_t kMaxDirectoryBytes = 32 << 20;
inline constexpr size_t kMaxTensorsInFile = 500'000;

// A directory of this size is parsed in about two milliseconds.
inline constexpr int64_t kQuickBytes = 256 << 10;

// Fails with InvalidArgument for any other format, saying which it seems to be.
absl::StatusOr<Format> DetectFormat(const File& file);

// The `size` bytes at `offset`.
absl::StatusOr<std::string> ReadString(const Source& source, int64_t offset, int64_t size);

// The number in at most eight little-endian bytes.
uint64_t LittleEndian(std::string_view bytes);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_FORMAT_H_
