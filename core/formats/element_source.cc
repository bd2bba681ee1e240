#include "core/formats/element_source.h"

#include <cstring>

#include "absl/numeric/bits.h"
#include "absl/status/status_macros.h"

namespace sumac {
namespace {

template <class Word>
void SwapEach(std::span<std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[at], sizeof(word));
    word = absl::byteswap(word);
    std::memcpy(&bytes[at], &word, sizeof(word));
  }
}

}  // namespace

absl::Status ElementSource::Read(int64_t offset, std::span<std::byte> out) const {
  ABSL_RETURN_IF_ERROR(bytes_->Read(start_ + offset, out));
  if (order_ == std::endian::little) return absl::OkStatus();
  const int64_t width = SizeOf(dtype_) / (IsComplex(dtype_) ? 2 : 1);
  if (width == 2) SwapEach<uint16_t>(out);
  if (width == 4) SwapEach<uint32_t>(out);
  if (width == 8) SwapEach<uint64_t>(out);
  return absl::OkStatus();
}

}  // namespace sumac
