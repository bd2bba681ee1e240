#include "server/handlers/store_messages.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "proto/convert.h"
#include "proto/datasets.h"
#include "server/store/accumulation.h"

namespace sumac::server {
namespace {

// A century: for ever in practice, and far from overflowing the clock.
constexpr double kLongestTtlSeconds = 3.2e9;

template <typename Info>
void DescribeEntry(const Stored& entry, Info& info) {
  info.set_name(entry.name);
  info.set_version(entry.version);
  if (entry.expiry)
    info.set_expires_in_seconds(std::max(Seconds(*entry.expiry - Clock::now()), 0.0));
}

}  // namespace

absl::StatusOr<Clock::duration> TtlFromSeconds(double seconds) {
  if (seconds < 0 || !std::isfinite(seconds)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "ttl_seconds is ", seconds, "; it must be positive and finite, or 0 for until deleted"));
  }
  return std::chrono::ceil<Clock::duration>(
      std::chrono::duration<double>(std::min(seconds, kLongestTtlSeconds)));
}

void Describe(const Stored& tensor, v1::StoredTensorInfo& info) {
  DescribeEntry(tensor, info);
  SpecToProto(tensor.spec, info);
  SetDecoding(tensor.decoding, info);
  info.set_device(ToProto(tensor.device));
  info.set_size_bytes(tensor.spec.bytes());
}

void Describe(const Stored& accumulator, v1::AccumulatorInfo& info) {
  DescribeEntry(accumulator, info);
  const Accumulation::Figures figures = accumulator.accumulation->figures();
  *info.mutable_ops() = accumulator.accumulation->question().request().ops();
  info.set_contributions(figures.contributions);
  info.set_total_weight(figures.total_weight);
  info.set_size_bytes(figures.bytes);
}

}  // namespace sumac::server
