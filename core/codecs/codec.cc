#include "core/codecs/codec.h"

#include <blosc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

extern "C" {
#include <szlib.h>
}

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/numeric/bits.h"
#include "absl/strings/str_cat.h"
#include "core/codecs/byte_order.h"

namespace sumac {
namespace {

using Bytes = std::span<std::byte>;

absl::Status Broken(std::string_view codec) {
  return absl::InvalidArgumentError(absl::StrCat("its ", codec, " data is invalid or cut short"));
}

absl::Status TooLarge(std::string_view codec) {
  return absl::InvalidArgumentError(
      absl::StrCat("its ", codec, " data decodes to more than its stated size"));
}

absl::Status NoMemory() { return absl::ResourceExhaustedError("there is no memory to decode it"); }

template <class T>
T Load(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

char* Chars(Bytes bytes) { return reinterpret_cast<char*>(bytes.data()); }
int IntSize(Bytes bytes) { return static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)); }

absl::StatusOr<Bytes> Inflate(Codec::Kind kind, Bytes in, Bytes room) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      inflater(libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  if (inflater == nullptr) return NoMemory();
  const auto inflate =
      kind == Codec::kGzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
  const std::string_view name = kind == Codec::kGzip ? "gzip" : "deflate";
  size_t size = 0;
  // One gzip member may follow another.
  do {
    size_t taken = 0;
    size_t made = 0;
    const libdeflate_result result = inflate(inflater.get(), in.data(), in.size(),
                                             room.data() + size, room.size() - size, &taken, &made);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return TooLarge(name);
    if (result != LIBDEFLATE_SUCCESS) return Broken(name);
    in = in.subspan(taken);
    size += made;
  } while (kind == Codec::kGzip && !in.empty());
  return room.first(size);
}

absl::StatusOr<Bytes> Unzstd(Bytes in, Bytes room) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                &ZSTD_freeDCtx);
  if (context == nullptr) return NoMemory();
  const size_t size =
      ZSTD_decompressDCtx(context.get(), room.data(), room.size(), in.data(), in.size());
  if (ZSTD_isError(size) == 0) return room.first(size);
  return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? TooLarge("zstd") : Broken("zstd");
}

absl::StatusOr<Bytes> Unblosc(Bytes in, Bytes room) {
  size_t size = 0;
  if (blosc_cbuffer_validate(in.data(), in.size(), &size) != 0) return Broken("blosc");
  if (size > room.size()) return TooLarge("blosc");
  if (blosc_decompress_ctx(in.data(), room.data(), size, 1) != static_cast<int>(size)) {
    return Broken("blosc");
  }
  return room.first(size);
}

bool Unlz4Block(Bytes in, Bytes out) {
  return LZ4_decompress_safe(Chars(in), Chars(out), IntSize(in), IntSize(out)) == std::ssize(out);
}

absl::StatusOr<Bytes> Unlz4(Bytes in, Bytes room) {
  if (in.size() < 4) return Broken("lz4");
  const size_t size = Load<uint32_t>(in);
  if (size > room.size()) return TooLarge("lz4");
  if (!Unlz4Block(in.subspan(4), room.first(size))) return Broken("lz4");
  return room.first(size);
}

// The whole size and that of a block; then each block after its own. All are big-endian.
absl::StatusOr<Bytes> Unlz4Blocks(Bytes in, Bytes room) {
  if (in.size() < 12) return Broken("lz4");
  const uint64_t size = absl::byteswap(Load<uint64_t>(in));
  const uint64_t block_size = absl::byteswap(Load<uint32_t>(in.subspan(8)));
  if (size > room.size()) return TooLarge("lz4");
  in = in.subspan(12);
  for (uint64_t done = 0; done < size; done += block_size) {
    if (block_size == 0 || in.size() < 4) return Broken("lz4");
    const size_t packed = absl::byteswap(Load<uint32_t>(in));
    if (packed > in.size() - 4) return Broken("lz4");
    const Bytes block = in.subspan(4, packed);
    const Bytes out = room.subspan(done, std::min(block_size, size - done));
    if (block.size() == out.size()) {
      std::ranges::copy(block, out.begin());
    } else if (!Unlz4Block(block, out)) {
      return Broken("lz4");
    }
    in = in.subspan(4 + packed);
  }
  return room.first(size);
}

absl::StatusOr<Bytes> Unszip(const Codec& codec, Bytes in, Bytes room) {
  const auto [options, pixels_per_block, bits_per_pixel, pixels_per_line] = codec.values;
  if (in.size() < 4 || pixels_per_block < 2 || pixels_per_block > SZ_MAX_PIXELS_PER_BLOCK ||
      pixels_per_block % 2 != 0 || bits_per_pixel < 1 || bits_per_pixel > 64 ||
      pixels_per_line < 1 || pixels_per_line > SZ_MAX_PIXELS_PER_SCANLINE) {
    return Broken("szip");
  }
  const size_t size = Load<uint32_t>(in);
  if (size > room.size()) return TooLarge("szip");
  SZ_com_t settings = {options, bits_per_pixel, pixels_per_block, pixels_per_line};
  size_t made = size;
  if (SZ_BufftoBuffDecompress(room.data(), &made, in.data() + 4, in.size() - 4, &settings) !=
          SZ_OK ||
      made != size) {
    return Broken("szip");
  }
  return room.first(size);
}

// Of big-endian words, as HDF5 has it. Each sum is from 1 to 65535, unless all words are 0.
uint32_t Fletcher32(Bytes bytes) {
  // The sums of this many bytes fit in 64 bits.
  constexpr size_t kRun = 1 << 20;
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  while (bytes.size() >= 2) {
    const size_t size = std::min(bytes.size() / 2 * 2, kRun);
    for (size_t at = 0; at < size; at += 2) {
      low += absl::byteswap(Load<uint16_t>(bytes.subspan(at)));
      high += low;
    }
    low = fold(low);
    high = fold(high);
    bytes = bytes.subspan(size);
  }
  if (!bytes.empty()) {
    low += std::to_integer<uint64_t>(bytes[0]) << 8;
    high += low;
  }
  return static_cast<uint32_t>(fold(high) << 16 | fold(low));
}

absl::StatusOr<Bytes> Check(Codec::Kind kind, Bytes in) {
  const std::string_view name = kind == Codec::kFletcher32 ? "fletcher32" : "CRC32C";
  if (in.size() < 4) return Broken(name);
  const bool leading = kind == Codec::kLeadingCrc32c;
  const Bytes content = in.subspan(leading ? 4 : 0, in.size() - 4);
  const uint32_t sum =
      kind == Codec::kFletcher32
          ? Fletcher32(content)
          : static_cast<uint32_t>(absl::ComputeCrc32c({Chars(content), content.size()}));
  if (sum == Load<uint32_t>(leading ? in : in.last(4))) return content;
  return absl::InvalidArgumentError(absl::StrCat("it does not match its ", name, " checksum"));
}

}  // namespace

absl::StatusOr<Bytes> Unpack(const Codec& codec, Bytes in, Bytes room) {
  switch (codec.kind) {
    case Codec::kZlib:
    case Codec::kGzip:
      return Inflate(codec.kind, in, room);
    case Codec::kZstd:
      return Unzstd(in, room);
    case Codec::kBlosc:
      return Unblosc(in, room);
    case Codec::kLz4:
      return Unlz4(in, room);
    case Codec::kLz4Blocks:
      return Unlz4Blocks(in, room);
    case Codec::kSzip:
      return Unszip(codec, in, room);
    case Codec::kShuffle:
      if (in.size() > room.size()) return TooLarge("shuffled");
      Unshuffle(in, codec.values[0], room.data());
      return room.first(in.size());
    case Codec::kCrc32c:
    case Codec::kLeadingCrc32c:
    case Codec::kFletcher32:
      break;
  }
  return Check(codec.kind, in);
}

}  // namespace sumac
