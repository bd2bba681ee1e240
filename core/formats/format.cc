#include "core/formats/format.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/formats/json_words.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

constexpr int64_t kProbeBytes = 256;
constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";
// An HDF5 file may begin with a block of its user's, whose size is a power of two.
constexpr int64_t kLeastUserBlock = 512;
constexpr int64_t kMostUserBlock = 1 << 20;

struct Stranger {
  std::string_view magic;
  std::string_view what;
};

// What people are likely to try.
constexpr auto kStrangers = std::to_array<Stranger>({
    {"\x0e\x03\x13\x01", "is HDF4"},
    {"GRIB", "is GRIB"},
    {"GGUF", "is GGUF"},
    {"PAR1", "is Parquet"},
    {"\x1f\x8b", "is compressed with gzip"},
    {"\xff\xfe", "is UTF-16 text, which must be saved as UTF-8 if it is JSON"},
    {"\xfe\xff", "is UTF-16 text, which must be saved as UTF-8 if it is JSON"},
    {"version https://git-lfs", "is a Git LFS pointer, whose content `git lfs pull` fetches"},
});

bool IsText(std::string_view head) {
  return std::ranges::all_of(
      head, [](unsigned char c) { return c != 0xff && (c >= ' ' || absl::ascii_isspace(c)); });
}

std::optional<Format> Recognize(std::string_view head, int64_t file_size) {
  if (head.starts_with(kNpyMagic)) return Format::kNpy;
  if (head.starts_with(kHdf5Magic)) return Format::kHdf5;
  if (head.starts_with("CDF\x01") || head.starts_with("CDF\x02") || head.starts_with("CDF\x05"))
    return Format::kNetcdf3;
  if (IsText(head)) {
    absl::ConsumePrefix(&head, kByteOrderMark);
    if (absl::StripLeadingAsciiWhitespace(head).starts_with('{')) return Format::kShardIndex;
    return std::nullopt;
  }
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) return Format::kZip;
  // Safetensors has no magic number, only a length and then JSON. Either will do, so that damage to
  // the other is reported as such.
  if (head.size() <= 8) return std::nullopt;
  const uint64_t length = LittleEndian(head.substr(0, 8));
  if (head[8] == '{' || (length >= 2 && length <= static_cast<uint64_t>(file_size - 8))) {
    return Format::kSafetensors;
  }
  return std::nullopt;
}

std::string_view Describe(std::string_view head) {
  if (head.empty()) return "is empty";
  for (const Stranger& stranger : kStrangers) {
    if (head.starts_with(stranger.magic)) return stranger.what;
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "is a Python pickle, which is never loaded because it can run code";
  }
  if (kNpyMagic.starts_with(head)) return "is cut short";
  if (IsText(head)) return "is text, such as CSV";
  return head.size() <= 8 ? "is cut short, or of an unknown format" : "is of an unknown format";
}

}  // namespace

absl::StatusOr<Format> DetectFormat(const File& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string head,
                        ReadString(file, 0, std::min(file.size(), kProbeBytes)));
  if (const auto format = Recognize(head, file.size())) return *format;
  for (int64_t at = kLeastUserBlock; at <= std::min(kMostUserBlock, file.size() - 8); at *= 2) {
    ABSL_ASSIGN_OR_RETURN(const std::string magic, ReadString(file, at, kHdf5Magic.size()));
    if (magic == kHdf5Magic) return Format::kHdf5;
  }
  return Unreadable(
      FileLabel(file.path()), Describe(head),
      "; the formats that can be read are .npy, .npz, .safetensors, Zarr, netCDF and HDF5");
}

absl::StatusOr<std::string> ReadString(const Source& source, int64_t offset, int64_t size) {
  std::string bytes(size, '\0');
  ABSL_RETURN_IF_ERROR(source.Read(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

uint64_t LittleEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    number |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return number;
}

}  // namespace sumac
