#include "core/chunks/chunked_array.h"

#include <algorithm>
#include <tuple>

#include "absl/status/status_macros.h"
#include "core/codecs/byte_order.h"
#include "core/storage/messages.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace {

// Such a gap between two chunks, which is often a node of their index, is read with them.
constexpr int64_t kMostGapBytes = 4096;

// A sequential source may have far to go, and must heed the stop signal on the way.
absl::Status ReadSource(const Source& source, int64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    ABSL_RETURN_IF_ERROR(StopScope::Check());
    ABSL_ASSIGN_OR_RETURN(const int64_t count, source.Approach(offset, std::ssize(out)));
    if (count == 0) continue;
    ABSL_RETURN_IF_ERROR(source.Read(offset, out.first(count)));
    offset += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status CheckWithin(const ChunkPlace& place, int64_t most) {
  if (place.size < 0 || place.size > most) {
    return absl::InvalidArgumentError(absl::StrCat("it is damaged: it claims ", place.size,
                                                   " bytes, more than its stated size can take"));
  }
  if (place.offset >= 0 && place.offset <= place.file->size() - place.size) return absl::OkStatus();
  return Unreadable(FileLabel(place.file->path()),
                    "is cut short (truncated) or damaged: it ends before that chunk");
}

}  // namespace

absl::Status ChunkLayout::Check() const {
  if (const absl::Status status = CheckSpec(spec); !status.ok()) {
    return Unreadable(label, "cannot be read: its ", status.message());
  }
  if (chunk_shape.size() != spec.shape.size() || !CheckSpec({spec.dtype, chunk_shape}).ok() ||
      chunk_bytes() == 0) {
    return Unreadable(
        label, "is damaged: it has chunks of shape ",
        ShapeText(std::span(chunk_shape).first(std::min<size_t>(chunk_shape.size(), kMaxRank))),
        " for the shape ", ShapeText(spec.shape));
  }
  if (codecs.size() > kMaxCodecs)
    return Unreadable(label, "has ", codecs.size(), " codecs; the most is ", kMaxCodecs);
  if (chunk_bytes() <= kMaxChunkBytes) return absl::OkStatus();
  return Unreadable(label, "has chunks of ", chunk_bytes(), " bytes; the most is ", kMaxChunkBytes);
}

absl::Status ChunkedArray::Named(const Shape& index, const absl::Status& cause) const {
  if (cause.ok() || layout_.short_edges) return cause;
  return {cause.code(),
          absl::StrCat("chunk ", ShapeText(index), " of ", layout_.label, ": ", cause.message())};
}

absl::Status ChunkedArray::Read(std::span<PackedChunk> chunks, std::span<std::byte> room) const {
  const int64_t most = room_bytes();
  std::vector<std::pair<ChunkPlace, PackedChunk*>> in_files;
  for (PackedChunk& chunk : chunks) {
    ABSL_RETURN_IF_ERROR(StopScope::Check());
    ABSL_ASSIGN_OR_RETURN(ChunkPlace place, Locate(chunk.index), Named(chunk.index, _));
    chunk.skipped_codecs = place.skipped_codecs;
    chunk.written = place.file != nullptr || place.source != nullptr || place.storage != nullptr;
    if (place.file != nullptr) {
      ABSL_RETURN_IF_ERROR(Named(chunk.index, CheckWithin(place, most)));
      in_files.emplace_back(std::move(place), &chunk);
      continue;
    }
    if (place.source != nullptr) {
      ABSL_RETURN_IF_ERROR(ReadSource(*place.source, place.offset, room.first(place.size)));
    } else if (place.storage != nullptr) {
      const absl::StatusOr<int64_t> size = place.storage->ReadAll(place.path, room.first(most));
      if (!size.ok() && !absl::IsNotFound(size.status())) return Named(chunk.index, size.status());
      chunk.written = size.ok();
      place.size = size.value_or(0);
    }
    chunk.bytes = room.first(place.size);
    room = room.subspan(place.size);
  }

  std::ranges::sort(in_files, {}, [](const auto& each) {
    return std::tuple(each.first.file.get(), each.first.offset);
  });
  for (auto next = in_files.begin(); next != in_files.end();) {
    const auto& [first, first_chunk] = *next;
    int64_t end = first.offset;
    // Chunks that overlap are read apart, since unpacking may change their bytes.
    for (; next != in_files.end(); ++next) {
      const auto& [place, chunk] = *next;
      const int64_t gap = place.offset - end;
      if (place.file != first.file || gap < 0 || gap > std::min(kMostGapBytes, most - place.size))
        break;
      chunk->bytes = room.subspan(place.offset - first.offset, place.size);
      end = place.offset + place.size;
    }
    ABSL_RETURN_IF_ERROR(Named(first_chunk->index,
                               first.file->ReadOnce(first.offset, room.first(end - first.offset))));
    room = room.subspan(end - first.offset);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<const std::byte>> ChunkedArray::Unpack(const PackedChunk& chunk,
                                                                std::span<std::byte> scratch,
                                                                std::span<std::byte> home) const {
  const auto damaged = [&](const auto&... how) {
    return Named(chunk.index, absl::InvalidArgumentError(absl::StrCat("it is damaged: ", how...)));
  };
  std::span<std::byte> bytes = chunk.bytes;
  std::array rooms = {scratch.first(scratch.size() / 2), scratch.last(scratch.size() / 2)};
  for (size_t i = layout_.codecs.size(); i-- > 0;) {
    if ((chunk.skipped_codecs >> i & 1) != 0) continue;
    const absl::StatusOr<std::span<std::byte>> unpacked =
        sumac::Unpack(layout_.codecs[i], bytes, i == 0 && !home.empty() ? home : rooms[0]);
    if (absl::IsInvalidArgument(unpacked.status())) return damaged(unpacked.status().message());
    ABSL_ASSIGN_OR_RETURN(bytes, unpacked);
    if (bytes.data() == rooms[0].data()) std::swap(rooms[0], rooms[1]);
  }
  if (std::ssize(bytes) != layout_.chunk_bytes() && !layout_.short_edges) {
    return damaged("it decodes to ", bytes.size(), " bytes, and its stated size is ",
                   layout_.chunk_bytes());
  }
  if (layout_.big_endian) SwapBytes(layout_.spec.dtype, bytes);
  return bytes;
}

}  // namespace sumac
