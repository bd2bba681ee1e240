// An accumulator as bytes. docs/accumulators.md is the format's specification.
//
//   prefix | SavedAccumulator | each total, at a multiple of 64 | checksum

#ifndef SUMAC_SERVER_STORE_EXPORT_FORMAT_H_
#define SUMAC_SERVER_STORE_EXPORT_FORMAT_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/store/accumulation.h"

namespace sumac::server {

inline constexpr uint32_t kExportFormatVersion = 1;

// Both take long for a large one.

absl::StatusOr<Buffer> Export(Accumulation& accumulation, const Turnstile::Pass& pass);

// The result keeps `bytes`, and takes further room of `owner` only for its ids. Fails with
// InvalidArgument if they are damaged or newer.
absl::StatusOr<std::shared_ptr<Accumulation>> Import(Buffer bytes, TensorStore& store,
                                                     std::shared_ptr<const Caller> owner);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_EXPORT_FORMAT_H_
