#include "core/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/formats/format.h"
#include "core/formats/json_headers.h"
#include "core/storage/messages.h"
#include "nlohmann/json.hpp"

namespace sumac {
namespace {

constexpr int64_t kLengthBytes = 8;

constexpr auto kDTypes =
    std::to_array<std::pair<std::string_view, DType>>({{"BOOL", DType::kBool},
                                                       {"I8", DType::kInt8},
                                                       {"I16", DType::kInt16},
                                                       {"I32", DType::kInt32},
                                                       {"I64", DType::kInt64},
                                                       {"U8", DType::kUint8},
                                                       {"U16", DType::kUint16},
                                                       {"U32", DType::kUint32},
                                                       {"U64", DType::kUint64},
                                                       {"F8_E4M3", DType::kFloat8E4m3fn},
                                                       {"F8_E5M2", DType::kFloat8E5m2},
                                                       {"F8_E4M3FNUZ", DType::kFloat8E4m3fnuz},
                                                       {"F8_E5M2FNUZ", DType::kFloat8E5m2fnuz},
                                                       {"F8_E8M0", DType::kFloat8E8m0fnu},
                                                       {"F16", DType::kFloat16},
                                                       {"BF16", DType::kBfloat16},
                                                       {"F32", DType::kFloat32},
                                                       {"F64", DType::kFloat64},
                                                       {"C64", DType::kComplex64}});

// The tensors must end where the file does, and share no bytes. Gives the bytes between them.
absl::StatusOr<int64_t> CheckOffsets(std::span<const SafetensorsHeader::Entry> entries,
                                     int64_t present, std::string_view label) {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  ranges.reserve(entries.size());
  for (const auto& entry : entries) ranges.emplace_back(entry.begin, entry.end);
  std::ranges::sort(ranges);
  int64_t needed = 0;
  int64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin < needed && begin < end) {
      return Unreadable(label, "is damaged: the data_offsets of two tensors overlap at ", begin);
    }
    needed = std::max(needed, end);
    covered += end - begin;
  }
  if (needed == present) return present - covered;
  return Unreadable(label, needed > present ? "is cut short (truncated)" : "is damaged",
                    ": its data_offsets need ", needed, " bytes after the header, and it has ",
                    present);
}

class SafetensorsTable final : public TensorTable {
 public:
  SafetensorsTable(std::shared_ptr<const File> file, int64_t data_start, SafetensorsHeader header)
      : TensorTable(TensorNames(file->path(), std::exchange(header.names, {}))),
        file_(std::move(file)),
        data_start_(data_start),
        header_(std::move(header)) {}

  absl::StatusOr<FileTensor> At(size_t index) const override {
    const SafetensorsHeader::Entry& entry = header_.entries[index];
    const std::string_view dtype = header_.dtypes[index];
    const auto known = std::ranges::find(kDTypes, dtype, [](auto row) { return row.first; });
    if (known == kDTypes.end()) {
      return Unreadable(names().Label(index), "has the dtype ", Quoted(dtype),
                        ", which is not supported");
    }
    TensorSpec spec{known->second, Shape(entry.rank, 1)};
    std::copy_n(header_.sizes.begin() + entry.first_size, std::min<size_t>(entry.rank, kMaxRank),
                spec.shape.begin());
    if (const absl::Status status = CheckSpec(spec); !status.ok()) {
      return Unreadable(names().Label(index), "cannot be read: its ", status.message());
    }
    if (const absl::Status status = CheckByteCount(spec, entry.end - entry.begin); !status.ok()) {
      return Unreadable(names().Label(index), "is damaged: by its data_offsets, ",
                        status.message());
    }
    return TensorAt(file_, data_start_ + entry.begin, std::move(spec), std::endian::little);
  }

  int64_t memory_bytes() const override {
    return names().memory_bytes() + header_.dtypes.memory_bytes() +
           static_cast<int64_t>(std::span(header_.entries).size_bytes() +
                                std::span(header_.sizes).size_bytes());
  }

 private:
  std::shared_ptr<const File> file_;
  int64_t data_start_;
  SafetensorsHeader header_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<TensorTable>> OpenSafetensors(
    const std::shared_ptr<const File>& file) {
  const std::string label = FileLabel(file->path());
  ABSL_ASSIGN_OR_RETURN(const std::string length_bytes, ReadString(*file, 0, kLengthBytes));
  const uint64_t claimed = LittleEndian(length_bytes);
  if (claimed > static_cast<uint64_t>(file->size() - kLengthBytes)) {
    return Unreadable(label, "is cut short (truncated) or damaged: its safetensors header claims ",
                      claimed, " bytes, and it has ", file->size(), " in all");
  }
  const auto length = static_cast<int64_t>(claimed);
  if (length > kMaxDirectoryBytes) {
    return Unreadable(label, "has a safetensors header of ", length, " bytes; the most is ",
                      kMaxDirectoryBytes);
  }
  ABSL_ASSIGN_OR_RETURN(std::string json, ReadString(*file, kLengthBytes, length));
  ABSL_ASSIGN_OR_RETURN(auto header, ParseSafetensorsHeader(std::move(json), label));
  const int64_t data_start = kLengthBytes + length;
  ABSL_ASSIGN_OR_RETURN(const int64_t gaps,
                        CheckOffsets(header.entries, file->size() - data_start, label));
  auto table = std::make_shared<SafetensorsTable>(file, data_start, std::move(header));
  if (gaps > 0) {
    table->Warn(
        absl::StrCat(label, " has ", gaps, " unread bytes, which its header gives no tensor"));
  }
  return table;
}

absl::Status WriteSafetensors(std::span<const SavedTensor> tensors, OutputFile& file) {
  // The widest first, so that each is aligned.
  std::vector<SavedTensor> sorted(tensors.begin(), tensors.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const SavedTensor& each) { return SizeOf(each.tensor->spec.dtype); });
  nlohmann::json entries = nlohmann::json::object();
  for (int64_t end = 0; const auto& [name, tensor] : sorted) {
    const TensorSpec& spec = tensor->spec;
    const auto* const dtype = std::ranges::find_if(
        kDTypes, [&](const auto& named) { return named.second == spec.dtype; });
    if (dtype == kDTypes.end()) {
      return absl::InvalidArgumentError(absl::StrCat(Quoted(name), " is ", DTypeName(spec.dtype),
                                                     ", which a .safetensors cannot hold"));
    }
    entries[name] = {{"dtype", dtype->first},
                     {"shape", std::vector(spec.shape.begin(), spec.shape.end())},
                     {"data_offsets", {end, end + spec.bytes()}}};
    end += spec.bytes();
  }
  std::string header = entries.dump();
  header.resize((header.size() + kLengthBytes - 1) / kLengthBytes * kLengthBytes, ' ');
  const uint64_t length = header.size();
  ABSL_RETURN_IF_ERROR(file.Write({reinterpret_cast<const char*>(&length), kLengthBytes}));
  ABSL_RETURN_IF_ERROR(file.Write(header));
  for (const auto& [name, tensor] : sorted) {
    ABSL_RETURN_IF_ERROR(file.Write(
        {reinterpret_cast<const char*>(tensor->data.data()), tensor->data.span().size()}));
  }
  return absl::OkStatus();
}

}  // namespace sumac
