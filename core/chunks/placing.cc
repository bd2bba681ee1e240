#include "core/chunks/placing.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/status/status_macros.h"
#include "core/codecs/decode.h"

namespace sumac {
namespace {

// Elements that are not side by side are gathered this many at a time.
constexpr int64_t kBatch = 256;
// A shorter row would not repay its calls.
constexpr int64_t kLeastRow = 8;

// One axis of a copy. Its strides count bytes.
struct Loop {
  int64_t count;
  int64_t from;
  int64_t to;
};

using Loops = absl::InlinedVector<Loop, 6>;

template <size_t kSize>
void CopyEach(const std::byte* from, Loop loop, std::byte* to) {
  for (int64_t i = 0; i < loop.count; ++i)
    std::memcpy(to + i * loop.to, from + i * loop.from, kSize);
}

void Copy(int64_t size, const std::byte* from, Loop loop, std::byte* to) {
  if (loop.from == size && loop.to == size) {
    std::memcpy(to, from, loop.count * size);
    return;
  }
  if (size == 1) return CopyEach<1>(from, loop, to);
  if (size == 2) return CopyEach<2>(from, loop, to);
  if (size == 4) return CopyEach<4>(from, loop, to);
  if (size == 8) return CopyEach<8>(from, loop, to);
  CopyEach<16>(from, loop, to);
}

void CopyDecoded(const Decoder& decoder, const std::byte* from, Loop loop, std::byte* to) {
  const int64_t code_size = SizeOf(decoder.code_dtype);
  const int64_t size = SizeOf(decoder.dtype);
  if (loop.from == code_size && loop.to == size) return DecodeValues(decoder, from, loop.count, to);
  std::array<std::byte, 8 * kBatch> codes;
  std::array<std::byte, 8 * kBatch> values;
  for (int64_t done = 0; done < loop.count; done += kBatch) {
    const int64_t count = std::min(kBatch, loop.count - done);
    Copy(code_size, from + done * loop.from, {count, loop.from, code_size}, codes.data());
    DecodeValues(decoder, codes.data(), count, values.data());
    Copy(size, values.data(), {count, size, loop.to}, to + done * loop.to);
  }
}

// Calls `row` for each step of all but the first of `loops`, which are from the innermost outward.
template <class Row>
void ForEachRow(std::span<const Loop> loops, const std::byte* from, std::byte* to, const Row& row) {
  if (loops.size() == 1) return row(from, loops[0], to);
  const Loop& outer = loops.back();
  for (int64_t i = 0; i < outer.count; ++i) {
    ForEachRow(loops.first(loops.size() - 1), from + i * outer.from, to + i * outer.to, row);
  }
}

// Copies the first `shape` of a piece from `chunk`, or sets it to the fill if that is null.
void CopyPiece(const Piece& piece, const Shape& shape, const std::byte* chunk, const Box& box,
               std::byte* to) {
  const ChunkLayout& layout = piece.part->array->layout();
  const Decoder* decoder = piece.part->decoder.get();
  const int64_t size = SizeOf(decoder == nullptr ? layout.spec.dtype : decoder->dtype);
  const int64_t code_size = chunk == nullptr ? 0 : SizeOf(layout.spec.dtype);
  std::array<std::byte, 16> fill = layout.fill;
  if (chunk == nullptr && decoder != nullptr)
    DecodeValues(*decoder, layout.fill.data(), 1, fill.data());
  if (chunk == nullptr || (decoder != nullptr && decoder->changes_nothing)) decoder = nullptr;

  const std::byte* from = chunk == nullptr ? fill.data() : chunk;
  Loops loops = {{1, code_size, size}};
  int64_t stride = size;
  for (size_t axis = shape.size(); axis-- > 0; stride *= box.shape[axis]) {
    const Part::Axis& along = piece.part->axes[axis];
    from += along.InArray(piece.box.origin[axis]) % along.chunk * along.stride * code_size;
    to += (piece.box.origin[axis] - box.origin[axis]) * stride;
    if (shape[axis] == 0) return;
    if (shape[axis] == 1) continue;
    const Loop loop = {shape[axis], along.range.step * along.stride * code_size, stride};
    Loop& inner = loops.back();
    if (inner.count == 1) {
      inner = loop;
    } else if (inner.count * inner.from == loop.from && inner.count * inner.to == loop.to) {
      inner.count *= loop.count;
    } else {
      loops.push_back(loop);
    }
  }
  if (loops[0].count < kLeastRow)
    std::swap(loops[0], *std::ranges::max_element(loops, {}, &Loop::count));
  ForEachRow(loops, from, to, [&](const std::byte* row, Loop loop, std::byte* out) {
    decoder == nullptr ? Copy(size, row, loop, out) : CopyDecoded(*decoder, row, loop, out);
  });
}

// How much of it lies in the array's written shape.
Shape WrittenShape(const Piece& piece) {
  Shape shape = piece.box.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Part::Axis& along = piece.part->axes[axis];
    shape[axis] =
        std::clamp<int64_t>(along.first + along.written - piece.box.origin[axis], 0, shape[axis]);
  }
  return shape;
}

// The piece's place in `values`, if that can take its whole chunk just as it is unpacked. Else
// empty.
std::span<std::byte> HomeOf(const Piece& piece, const Box& box, std::byte* values) {
  const ChunkLayout& layout = piece.part->array->layout();
  if (piece.part->decoder != nullptr) return {};
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t axis = box.shape.size(); axis-- > 0; stride *= box.shape[axis]) {
    const Part::Axis& along = piece.part->axes[axis];
    if (piece.box.shape[axis] != along.chunk || (along.chunk > 1 && along.stride != stride))
      return {};
    offset += (piece.box.origin[axis] - box.origin[axis]) * stride;
  }
  return {values + offset * SizeOf(layout.spec.dtype), static_cast<size_t>(layout.chunk_bytes())};
}

}  // namespace

absl::Status PieceGroup::Read(std::span<std::byte> room) {
  for (const Piece& piece : pieces_) chunks_.push_back({piece.ChunkIndex()});
  return pieces_.front().part->array->Read(chunks_, room);
}

absl::Status PieceGroup::Place(const Box& box, std::byte* values,
                               std::span<std::byte> scratch) const {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const Piece& piece = pieces_[i];
    const Shape written = WrittenShape(piece);
    const bool whole = chunks_[i].written && written == piece.box.shape;
    if (!whole) CopyPiece(piece, piece.box.shape, nullptr, box, values);
    if (!chunks_[i].written) continue;
    const std::span<std::byte> home = whole ? HomeOf(piece, box, values) : std::span<std::byte>();
    ABSL_ASSIGN_OR_RETURN(const auto elements,
                          piece.part->array->Unpack(chunks_[i], scratch, home));
    if (elements.data() != home.data()) CopyPiece(piece, written, elements.data(), box, values);
  }
  return absl::OkStatus();
}

std::span<const Piece> LeadingGroup(std::span<const Piece> pieces, int64_t most) {
  pieces = pieces.first(std::min(std::ssize(pieces), most));
  return {pieces.begin(), std::ranges::find_if(pieces, [&](const Piece& piece) {
            return piece.part != pieces[0].part;
          })};
}

}  // namespace sumac
