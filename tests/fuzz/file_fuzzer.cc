// Feeds libFuzzer's inputs to the reader of one format, SUMAC_FUZZ_FORMAT, and reads what it finds.
// The input becomes a file in the data root SUMAC_FUZZ_ROOT, which also holds an index's shards.
// For Zarr it becomes a folder: its metadata, its attributes and its first chunk, with a NUL after
// the first two.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/chunks/banded_source.h"
#include "core/formats/format.h"
#include "core/formats/tensor_file.h"
#include "core/formats/zarr/metadata.h"
#include "core/query/select.h"
#include "core/storage/data_root.h"
#include "core/storage/messages.h"
#include "tests/fuzz/require.h"

namespace sumac {
namespace {

// Whatever the file holds, a refusal must be fit to send to a caller.
bool Accepted(const absl::Status& status) {
  Require(status.ok() || absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
              absl::IsPermissionDenied(status),
          absl::StrCat("another code: ", status.ToString()));
  const std::string_view message = status.message();
  Require(message.size() < 7000 && IsUtf8(message) && message.find('\n') == message.npos,
          absl::StrCat("one short line of UTF-8: ", message));
  return status.ok();
}

std::string_view Setting(const char* name) {
  const char* value = std::getenv(name);
  Require(value != nullptr, name);
  return value;
}

Format ChosenFormat() {
  const std::string_view name = Setting("SUMAC_FUZZ_FORMAT");
  if (name == "npy") return Format::kNpy;
  if (name == "npz" || name == "zarr") return Format::kZip;
  if (name == "netcdf3") return Format::kNetcdf3;
  if (name == "safetensors") return Format::kSafetensors;
  Require(name == "index", "npy, npz, safetensors, index, netcdf3 or zarr");
  return Format::kShardIndex;
}

// A header's length stands before it, so most changes to a whole file only make the two disagree.
// An input may therefore also be a bare header, a NUL and the elements.
std::string AsFile(std::string_view input, Format format) {
  if (!input.starts_with('{') || (format != Format::kNpy && format != Format::kSafetensors))
    return std::string(input);
  const size_t length = std::min(input.find('\0'), input.size());
  const std::string_view length_bytes(reinterpret_cast<const char*>(&length), sizeof(length));
  const std::string preamble = format == Format::kNpy ? absl::StrCat(kNpyMagic, std::string({2, 0}),
                                                                     length_bytes.substr(0, 4))
                                                      : std::string(length_bytes);
  return absl::StrCat(preamble, input.substr(0, length),
                      input.substr(std::min(length + 1, input.size())));
}

void ReadElements(const FileTensor& tensor, std::span<const Slice> slices) {
  // No larger chunk could come of so small an input, and a server would first reserve its room.
  if (tensor.chunks != nullptr && tensor.chunks->room_bytes() > 1 << 20) return;
  auto selected = Select(BlockOf(tensor), slices, {});
  if (!Accepted(selected.status())) return;
  const TensorView view = tensor.chunks == nullptr && !selected->decoding
                              ? RowMajorView(BlockOf(tensor), slices).value()
                              : BandedView(std::move(selected->selection));
  if (tensor.chunks != nullptr && view.spec.elements() > 1 << 10) return;
  std::vector<std::byte> bytes(std::min<int64_t>(view.spec.bytes(), 1 << 16));
  Accepted(view.source->Read(0, bytes));
}

void WriteFile(const std::string& path, std::string_view bytes) {
  const Descriptor out(open(path.c_str(), O_WRONLY | O_CREAT, 0600));
  Require(pwrite(out.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              ftruncate(out.get(), std::ssize(bytes)) == 0,
          "to write the input");
}

// Gives the store's name.
std::string WriteZarr(const std::string& root, std::string_view input) {
  std::vector<std::string_view> parts = absl::StrSplit(input, absl::MaxSplits('\0', 2));
  parts.resize(3);
  const bool third = absl::StrContains(parts[0], "node_type");
  const std::string name = third ? "zarr3" : "zarr2";
  const std::string folder = absl::StrCat(root, "/", name, "/");
  WriteFile(folder + (third ? "zarr.json" : ".zarray"), parts[0]);
  WriteFile(folder + (third ? "c.0.0" : "0.0"), parts[2]);
  if (!third) WriteFile(folder + ".zattrs", parts[1]);
  Accepted(zarr::ParseConsolidated(parts[0], name).status());
  return name;
}

// Returns whether the input is worth keeping.
bool Fuzz(std::string_view input) {
  static const Format format = ChosenFormat();
  static const std::string folder(Setting("SUMAC_FUZZ_ROOT"));
  static const auto root = DataRoot::At(folder).value();
  // Fuzzers of other formats may be at work in the same folder.
  std::string path = absl::StrCat("input-", Setting("SUMAC_FUZZ_FORMAT"));
  if (Setting("SUMAC_FUZZ_FORMAT") == "zarr" && !input.starts_with("PK")) {
    path = WriteZarr(folder, input);
  } else {
    WriteFile(absl::StrCat(folder, "/", path), AsFile(input, format));
    const absl::StatusOr<Format> detected = DetectFormat(*root->OpenFile(path).value());
    if (detected.ok() && *detected != format) return false;
  }
  const auto file = TensorFile::Open({.storage = root}, path);
  if (!Accepted(file.status())) return true;
  Accepted((*file)->Find("").status());
  Accepted((*file)->Find("absent").status());
  for (const TensorEntry& entry : (*file)->List()) {
    Require(IsUtf8(entry.name), "a name of UTF-8");
    const auto tensor = (*file)->Find(entry.name);
    Require(tensor.status() == entry.spec.status(), "List and Find to agree");
    if (!Accepted(tensor.status())) continue;
    Require(CheckSpec(tensor->spec).ok(), "a valid spec");
    ReadElements(*tensor, {});
    ReadElements(*tensor, std::vector<Slice>{{.start = 1, .step = 2}});
  }
  return true;
}

}  // namespace
}  // namespace sumac

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return sumac::Fuzz({reinterpret_cast<const char*>(data), size}) ? 0 : -1;
}
