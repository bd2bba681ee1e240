// What the server and its clients agree on about shared memory. reducer.proto explains it.

#ifndef SUMAC_PROTO_REGIONS_H_
#define SUMAC_PROTO_REGIONS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sumac {

// In the message of a call that has done nothing because the server could not open a region.
inline constexpr std::string_view kUnreachableRegion = "cannot reach shared memory";

// A region whose name is this and so many hexadecimal digits goes once nobody holds a lock on it.
inline constexpr std::string_view kSweptRegionPrefix = "sumac-";
inline constexpr size_t kSweptRegionDigits = 32;

inline constexpr int64_t kMostSharedPieceBytes = 16 << 20;
// Each result starts a multiple of this after the start of an output.
inline constexpr int64_t kOutputAlignment = 64;
inline constexpr int64_t kProofBytes = 8;

}  // namespace sumac

#endif  // SUMAC_PROTO_REGIONS_H_
