#include "core/states/state_format.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/ops/visit_state.h"

namespace sumac {
namespace {

constexpr std::string_view kMagic = "\x89SUMACST";
constexpr int64_t kAlignment = 8;
// The longest query has 65,537 edges of 11 characters.
constexpr uint32_t kMostJsonBytes = 768 << 10;

struct Prefix {
  char magic[kMagic.size()];
  uint32_t version;
  uint32_t json_bytes;
  int64_t reduced;
};
static_assert(sizeof(Prefix) == kStatePrefixBytes && std::endian::native == std::endian::little);

int64_t Aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Prefix PrefixOf(std::span<const std::byte> head) {
  Prefix prefix;
  std::memcpy(&prefix, head.data(), sizeof prefix);
  return prefix;
}

}  // namespace

StateFormat::StateFormat(StateQuery query) : query_(std::move(query)), json_(query_.ToJson()) {
  constexpr int64_t kAround = kStatePrefixBytes + kStateChecksumBytes;
  int64_t end = Aligned(kAround + std::ssize(json_));
  json_.resize(end - kAround, ' ');
  const auto add = [&](StateKind kind, DType dtype, int64_t count) {
    const int64_t size = SizeOfState(kind, dtype);
    sections_.push_back({kind, dtype, size, count, end, end + Aligned(count * size)});
    end = sections_.back().end;
  };
  for (const StateKind kind : plan().states) add(kind, plan().input.dtype, plan().outputs);
  if (plan().sweep != nullptr) {
    for (const Tally& tally : plan().sweep->tallies)
      add(tally.kind, tally.dtype, plan().outputs * tally.width);
  }
  if (!query_.place) return;
  whole_reduced_ = 1;
  for (size_t axis = 0; axis < query_.place->whole_shape.size(); ++axis) {
    if (query_.axes[axis]) whole_reduced_ *= query_.place->whole_shape[axis];
  }
}

void StateFormat::WriteHead(int64_t reduced, std::byte* out) const {
  Prefix prefix = {{}, kStateFormatVersion, static_cast<uint32_t>(json_.size()), reduced};
  kMagic.copy(prefix.magic, kMagic.size());
  std::memcpy(out, &prefix, sizeof prefix);
  std::memcpy(out + sizeof prefix, json_.data(), json_.size());
  const size_t size = sizeof prefix + json_.size();
  const uint32_t checksum = ExtendChecksum(0, {out, size});
  std::memcpy(out + size, &checksum, sizeof checksum);
}

absl::Status CheckStateMagic(std::span<const std::byte> start) {
  if (kMagic.starts_with(AsText(start).substr(0, kMagic.size()))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "is not a saved state, or is damaged at its start; give the very bytes that partial or merge "
      "gave");
}

absl::StatusOr<int64_t> StateHeadBytes(std::span<const std::byte> prefix_bytes) {
  if (absl::Status magic = CheckStateMagic(prefix_bytes); !magic.ok()) return magic;
  const Prefix prefix = PrefixOf(prefix_bytes);
  if (prefix.version > kStateFormatVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("has format version ", prefix.version, ", which is newer than version ",
                     kStateFormatVersion, " that this server reads; upgrade the server"));
  }
  if (prefix.version == 0 || prefix.json_bytes > kMostJsonBytes) {
    return absl::InvalidArgumentError("is damaged: its version or its query's length is wrong");
  }
  return kStatePrefixBytes + prefix.json_bytes + kStateChecksumBytes;
}

absl::StatusOr<StateHead> ReadStateHead(std::span<const std::byte> head) {
  const auto checked = head.first(head.size() - kStateChecksumBytes);
  const uint32_t checksum = ExtendChecksum(0, checked);
  if (std::memcmp(&checksum, head.data() + checked.size(), sizeof checksum) != 0) {
    return absl::InvalidArgumentError("is damaged: the checksum of its head is wrong");
  }
  const int64_t reduced = PrefixOf(head).reduced;
  if (reduced < 0) return absl::InvalidArgumentError("is damaged: its count is negative");
  return StateHead{AsText(checked.subspan(kStatePrefixBytes)), reduced};
}

uint32_t ExtendChecksum(uint32_t so_far, std::span<const std::byte> bytes) {
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{so_far}, AsText(bytes)));
}

}  // namespace sumac
