#include "core/formats/element_source.h"

#include "absl/status/status_macros.h"
#include "core/codecs/byte_order.h"

namespace sumac {

absl::Status ElementSource::Read(int64_t offset, std::span<std::byte> out) const {
  ABSL_RETURN_IF_ERROR(bytes_->Read(start_ + offset, out));
  if (order_ == std::endian::big) SwapBytes(dtype_, out);
  return absl::OkStatus();
}

}  // namespace sumac
