// Feeds libFuzzer's inputs to the reader of one format, SUMAC_FUZZ_FORMAT, and reads what it finds.
// The input becomes a file in the data root SUMAC_FUZZ_ROOT, which also holds an index's shards.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/formats/format.h"
#include "core/formats/tensor_file.h"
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
  if (name == "npz") return Format::kNpz;
  if (name == "safetensors") return Format::kSafetensors;
  Require(name == "index", "npy, npz, safetensors or index");
  return Format::kShardIndex;
}

// A header's length stands before it, so most changes to a whole file only make the two disagree.
// An input may therefore also be a bare header, a NUL and the elements.
std::string AsFile(std::string_view input, Format format) {
  if (!input.starts_with('{') || format == Format::kShardIndex) return std::string(input);
  const size_t length = std::min(input.find('\0'), input.size());
  const std::string_view length_bytes(reinterpret_cast<const char*>(&length), sizeof(length));
  const std::string preamble = format == Format::kNpy ? absl::StrCat(kNpyMagic, std::string({2, 0}),
                                                                     length_bytes.substr(0, 4))
                                                      : std::string(length_bytes);
  return absl::StrCat(preamble, input.substr(0, length),
                      input.substr(std::min(length + 1, input.size())));
}

void ReadElements(const FileTensor& tensor, std::span<const Slice> slices) {
  const auto view = RowMajorView(BlockOf(tensor), slices);
  if (!Accepted(view.status())) return;
  std::vector<std::byte> bytes(std::min<int64_t>(view->spec.bytes(), 1 << 16));
  Accepted(view->source->Read(0, bytes));
}

// Returns whether the input is worth keeping.
bool Fuzz(std::string_view input) {
  static const Format format = ChosenFormat();
  static const std::string folder(Setting("SUMAC_FUZZ_ROOT"));
  static const DataRoot root = DataRoot::Open(folder).value();
  static const Descriptor out(open((folder + "/input").c_str(), O_WRONLY | O_CREAT, 0600));
  const std::string bytes = AsFile(input, format);
  Require(pwrite(out.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
              ftruncate(out.get(), std::ssize(bytes)) == 0,
          "to write the input");

  const absl::StatusOr<Format> detected = DetectFormat(*root.OpenFile("input").value());
  if (detected.ok() && *detected != format) return false;
  const auto file = TensorFile::Open({.root = &root}, "input");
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
