// Feeds libFuzzer's inputs to the merger of saved states. Their checksums are mended first, as a
// forger's would be.

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "core/states/state_merger.h"
#include "tests/fuzz/require.h"

namespace sumac {
namespace {

// A server would reserve this from its budget.
constexpr int64_t kMostBytes = 1 << 20;

void WriteChecksum(std::span<std::byte> bytes) {
  const auto checked = bytes.first(bytes.size() - kStateChecksumBytes);
  const uint32_t checksum = ExtendChecksum(0, checked);
  std::memcpy(bytes.data() + checked.size(), &checksum, sizeof checksum);
}

void MendChecksums(std::string& state) {
  const std::span bytes = std::as_writable_bytes(std::span(state));
  if (std::ssize(bytes) < kStatePrefixBytes) return;
  const absl::StatusOr<int64_t> head = StateHeadBytes(bytes.first(kStatePrefixBytes));
  if (!head.ok() || *head > std::ssize(bytes)) return;
  WriteChecksum(bytes.first(*head));
  WriteChecksum(bytes);
}

absl::Status Add(StateMerger& merger, std::string_view state) {
  for (absl::Cord bytes(state); !bytes.empty();) {
    ABSL_RETURN_IF_ERROR(merger.Take(bytes));
    if (merger.format() != nullptr && merger.format()->size() > kMostBytes) {
      return absl::InvalidArgumentError("too large");
    }
  }
  return merger.EndState();
}

bool Accepted(const absl::Status& status) {
  Require(status.ok() || absl::IsInvalidArgument(status) || absl::IsOutOfRange(status),
          "another code: " + status.ToString());
  return status.ok();
}

void Finish(StateMerger& merger) {
  absl::StatusOr<bool> more = true;
  while (more.value_or(false)) more = merger.accumulator().Finish();
  Accepted(more.status());
}

void Fuzz(std::string state) {
  MendChecksums(state);
  StateMerger alone;
  if (!Accepted(Add(alone, state))) return;
  Finish(alone);

  StateMerger twice;
  Require(Add(twice, state).ok(), "the same answer again");
  if (!Accepted(Add(twice, state))) return;
  while (twice.accumulator().Save()) {
  }
  const Buffer saved = std::move(twice.accumulator().TakeResults().front().data);
  StateMerger again;
  Require(Add(again, {reinterpret_cast<const char*>(saved.data()), saved.span().size()}).ok(),
          "a saved state to open");
  Finish(again);
}

}  // namespace
}  // namespace sumac

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sumac::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
