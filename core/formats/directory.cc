#include "core/formats/directory.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/formats/directory_cache.h"
#include "core/formats/npy.h"
#include "core/formats/npz.h"
#include "core/formats/safetensors.h"

namespace sumac {
namespace {

// A directory of this size is parsed in about two milliseconds.
constexpr uint64_t kQuickBytes = 256 << 10;

// The size of a zip archive's directory is not known before it is read, and may be the file's.
bool IsQuick(const File& file, Format format) {
  if (format == Format::kNpy || std::cmp_less_equal(file.size(), kQuickBytes)) return true;
  return format == Format::kSafetensors &&
         LittleEndian(ReadString(file, 0, 8).value_or("")) <= kQuickBytes;
}

absl::StatusOr<Directory> Parse(const std::shared_ptr<const File>& file, Format format) {
  Directory directory = {format};
  if (format == Format::kShardIndex) {
    ABSL_ASSIGN_OR_RETURN(directory.index, ReadShardIndex(*file));
  } else {
    const auto open = format == Format::kNpy   ? OpenNpy
                      : format == Format::kNpz ? OpenNpz
                                               : OpenSafetensors;
    ABSL_ASSIGN_OR_RETURN(directory.table, open(file));
  }
  return directory;
}

}  // namespace

absl::StatusOr<Directory> ReadDirectory(const OpenOptions& options, const std::string& path) {
  const auto& [root, cache, hurry] = options;
  ABSL_ASSIGN_OR_RETURN(const auto file, root == nullptr ? File::Open(path) : root->OpenFile(path));
  if (std::optional<Directory> known = cache == nullptr ? std::nullopt : cache->Find(*file)) {
    return *std::move(known);
  }
  ABSL_ASSIGN_OR_RETURN(const Format format, DetectFormat(*file));
  if (hurry != nullptr && (hurry->IsOver() || !(hurry->slow_is_fine || IsQuick(*file, format)))) {
    hurry->gave_up = true;
    return absl::AbortedError("the file takes long to open");
  }
  ABSL_ASSIGN_OR_RETURN(Directory directory, Parse(file, format));
  if (cache != nullptr) cache->Add(*file, directory);
  return directory;
}

std::unique_ptr<TensorFile> FileOf(const Directory& directory, const OpenOptions& options) {
  return directory.index != nullptr ? FileOf(directory.index, options) : FileOf(directory.table);
}

absl::StatusOr<Descriptor> OpenFolder(const OpenOptions& options, const std::string& path) {
  return options.root == nullptr ? OpenFolder(path) : options.root->OpenFolder(path);
}

}  // namespace sumac
