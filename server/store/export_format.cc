#include "server/store/export_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/tensor/box.h"
#include "grpcpp/support/byte_buffer.h"
#include "proto/convert.h"
#include "proto/known_fields.h"
#include "server/transport/message_cost.h"

namespace sumac::server {
namespace {

constexpr std::string_view kMagic = "\x89SUMACAC";
constexpr int64_t kAlignment = 64;

struct Prefix {
  char magic[kMagic.size()];
  uint32_t version;
  uint32_t head_bytes;
};

int64_t Aligned(int64_t bytes) { return DivideUp(bytes, kAlignment) * kAlignment; }

absl::Status Damaged(std::string_view how) {
  return absl::InvalidArgumentError(absl::StrCat("it is damaged: ", how));
}

// Gives where the head ends.
absl::StatusOr<int64_t> ReadHead(std::span<const std::byte> bytes, v1::SavedAccumulator& head) {
  Prefix prefix = {};
  std::memcpy(&prefix, bytes.data(), std::min(bytes.size(), sizeof prefix));
  if (std::string_view(prefix.magic, kMagic.size()) != kMagic) {
    return absl::InvalidArgumentError(
        "it is not the export of an accumulator; give the very bytes that export gave");
  }
  if (prefix.version > kExportFormatVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has format version ", prefix.version, ", which is newer than version ",
                     kExportFormatVersion, " that this server reads; upgrade the server"));
  }
  if (bytes.size() < sizeof prefix + prefix.head_bytes + kStateChecksumBytes) {
    return Damaged("it is cut short");
  }
  const auto checked = bytes.first(bytes.size() - kStateChecksumBytes);
  const uint32_t checksum = ExtendChecksum(0, checked);
  if (std::memcmp(&checksum, checked.data() + checked.size(), sizeof checksum) != 0) {
    return Damaged("its checksum is wrong, or it is cut short");
  }
  const grpc::Slice slice(bytes.data() + sizeof prefix, prefix.head_bytes,
                          grpc::Slice::STATIC_SLICE);
  grpc::ByteBuffer message(&slice, 1);
  ABSL_RETURN_IF_ERROR(ParsingCost(message, *v1::SavedAccumulator::descriptor()).status());
  if (prefix.version == 0 || !head.ParseFromArray(slice.begin(), static_cast<int>(slice.size())) ||
      !head.unknown_fields().empty() || !std::isfinite(head.total_weight())) {
    return Damaged("its head is not that of this version");
  }
  return sizeof prefix + prefix.head_bytes;
}

absl::StatusOr<std::set<std::string>> IdsIn(std::string_view bytes) {
  std::set<std::string> ids;
  while (!bytes.empty()) {
    const std::array<std::string_view, 3> parts =
        absl::StrSplit(bytes, absl::MaxSplits(absl::ByChar('\0'), 2));
    ABSL_ASSIGN_OR_RETURN(std::string id, Accumulation::IdKey(parts[0], parts[1]));
    if (ids.size() == Accumulation::kMostIds) return Damaged("it has too many ids");
    ids.insert(ids.end(), std::move(id));
    bytes = parts[2];
  }
  return ids;
}

absl::StatusOr<RunningTotal> TotalIn(const v1::SavedAccumulator::Total& saved, Buffer bytes,
                                     const Reduction& reduction) {
  if (saved.has_sums_of()) {
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(saved.sums_of()));
    return RunningTotal::OfSavedSums(spec, reduction, std::move(bytes));
  }
  ABSL_ASSIGN_OR_RETURN(RunningTotal total, RunningTotal::OfSavedState(std::move(bytes)));
  if (total.format()->query().reduction.ops == reduction.ops) return total;
  return absl::InvalidArgumentError("has other ops than the accumulator");
}

}  // namespace

absl::StatusOr<Buffer> Export(Accumulation& accumulation, const Turnstile::Pass& pass) {
  v1::SavedAccumulator head;
  *head.mutable_reduction() = accumulation.question().request();
  head.set_total_weight(accumulation.figures().total_weight);
  for (const std::string& id : accumulation.ids(pass)) head.mutable_ids()->append(id).push_back(0);
  const std::shared_ptr<Totals> totals = accumulation.totals();
  const std::span<NamedTotal> all = totals == nullptr ? std::span<NamedTotal>() : totals->all();
  int64_t body_bytes = 0;
  for (const auto& [name, total] : all) {
    v1::SavedAccumulator::Total& saved = *head.add_totals();
    saved.set_name(name);
    saved.set_size(total.size());
    if (total.format() == nullptr) SpecToProto(total.spec(), *saved.mutable_sums_of());
    body_bytes += Aligned(total.size());
  }
  std::string text;
  if (!head.SerializeToString(&text)) {
    return absl::ResourceExhaustedError("the accumulator's operands are too large to export");
  }
  Prefix prefix = {{}, kExportFormatVersion, static_cast<uint32_t>(text.size())};
  kMagic.copy(prefix.magic, kMagic.size());
  text.insert(0, reinterpret_cast<const char*>(&prefix), sizeof prefix);
  text.resize(Aligned(std::ssize(text)));

  ABSL_ASSIGN_OR_RETURN(Buffer bytes,
                        Buffer::Allocate(std::ssize(text) + body_bytes + kStateChecksumBytes));
  std::byte* next = std::ranges::copy(std::as_bytes(std::span(text)), bytes.data()).out;
  for (const auto& [name, total] : all) {
    total.Save(next);
    next = std::fill_n(next + total.size(), Aligned(total.size()) - total.size(), std::byte{0});
  }
  const uint32_t checksum = ExtendChecksum(0, {bytes.data(), next});
  std::memcpy(next, &checksum, sizeof checksum);
  return bytes;
}

absl::StatusOr<std::shared_ptr<Accumulation>> Import(Buffer bytes, TensorStore& store,
                                                     std::shared_ptr<const Caller> owner) {
  v1::SavedAccumulator head;
  ABSL_ASSIGN_OR_RETURN(int64_t at, ReadHead(bytes.span(), head));
  ABSL_RETURN_IF_ERROR(CheckKnownFields(head.reduction()));
  ABSL_ASSIGN_OR_RETURN(Question question, Question::Of(head.reduction()));
  ABSL_ASSIGN_OR_RETURN(std::set<std::string> ids, IdsIn(head.ids()));
  const auto kept = std::make_shared<Buffer>(std::move(bytes));
  const int64_t end = kept->size() - kStateChecksumBytes;
  std::vector<NamedTotal> all;
  for (const v1::SavedAccumulator::Total& saved : head.totals()) {
    at = Aligned(at);
    if (saved.size() < 0 || saved.size() > end - at) return Damaged("a total is cut short");
    ABSL_ASSIGN_OR_RETURN(
        RunningTotal total,
        TotalIn(saved, Buffer::Borrow(kept->span().subspan(at, saved.size()), kept),
                question.reduction()),
        _.SetPrepend() << "it is damaged: a total ");
    all.push_back({saved.name(), std::move(total)});
    at += saved.size();
  }
  if (Aligned(at) != end || all.empty() != ids.empty()) return Damaged("its parts do not agree");
  std::shared_ptr<Totals> totals;
  if (!all.empty()) {
    ABSL_ASSIGN_OR_RETURN(totals, Totals::Of(std::move(all)));
  }
  auto accumulation = std::make_shared<Accumulation>(std::move(question), store, std::move(owner));
  ABSL_RETURN_IF_ERROR(
      accumulation->Restore(std::move(totals), std::move(ids), head.total_weight(), kept->size()));
  return accumulation;
}

}  // namespace sumac::server
