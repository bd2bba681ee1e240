#include "core/formats/npz.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "core/formats/format.h"
#include "core/formats/npy.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

class NpzTable final : public TensorTable {
 public:
  NpzTable(std::unique_ptr<ZipArchive> archive, Strings names, std::vector<size_t> indices)
      : TensorTable(TensorNames(archive->file()->path(), std::move(names))),
        archive_(std::move(archive)),
        indices_(std::move(indices)) {}

  absl::StatusOr<FileTensor> At(size_t index) const override {
    ABSL_ASSIGN_OR_RETURN(const ZipMember member,
                          archive_->Locate(indices_[index], names().Label(index)));
    if (member.size == 0) return Unreadable(member.label, "is empty, not a .npy array");
    ABSL_ASSIGN_OR_RETURN(const NpyHeader header,
                          ReadNpyHeader(*OpenZipMember(archive_->file(), member), member.size,
                                        Trailing::kRefused, member.label));
    // A new source holds no inflater while its job waits for memory.
    std::shared_ptr<const Source> bytes = OpenZipMember(archive_->file(), member);
    // A stored member's checksum is made up of all that was read.
    if (!member.deflated) {
      ABSL_RETURN_IF_ERROR(ReadString(*bytes, 0, header.start).status());
    }
    FileTensor tensor = header.TensorIn(std::move(bytes));
    tensor.remote = archive_->file()->remote();
    return tensor;
  }

  int64_t memory_bytes() const override {
    return names().memory_bytes() + archive_->memory_bytes();
  }

 private:
  std::unique_ptr<ZipArchive> archive_;
  // The archive's index for each name.
  std::vector<size_t> indices_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<TensorTable>> OpenNpz(std::unique_ptr<ZipArchive> archive) {
  const std::string label = FileLabel(archive->file()->path());
  Strings names;
  std::vector<size_t> indices;
  for (size_t index = 0; index < archive->size(); ++index) {
    std::string_view name = archive->NameOf(index);
    if (name.ends_with('/')) continue;
    if (name.ends_with("/data.pkl")) {
      return Unreadable(label, "is a PyTorch checkpoint, a pickle that is never loaded because it ",
                        "can run code; save it as .safetensors");
    }
    absl::ConsumeSuffix(&name, ".npy");
    names.Add(AsUtf8(name));
    indices.push_back(index);
  }
  const bool alone = archive->FillsFile();
  auto table = std::make_shared<NpzTable>(std::move(archive), std::move(names), std::move(indices));
  if (!alone) {
    table->Warn(absl::StrCat(label,
                             " has unread bytes outside its zip archive, perhaps another one; ",
                             "save all the arrays with one call"));
  }
  return table;
}

}  // namespace sumac
