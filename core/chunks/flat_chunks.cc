#include "core/chunks/flat_chunks.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sumac {
namespace {

constexpr double kChunkBytes = 2 << 20;

double DensityOf(const TensorView& view) {
  const auto* strided = dynamic_cast<const StridedSource*>(view.source.get());
  if (strided == nullptr) return 1;
  const auto& [offset, shape, strides] = strided->layout();
  int64_t extent = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) extent += (shape[axis] - 1) * strides[axis];
  return static_cast<double>(view.spec.elements()) / static_cast<double>(extent);
}

class Flat final : public ChunkedArray {
 public:
  Flat(ChunkLayout layout, std::shared_ptr<const Source> source)
      : ChunkedArray(std::move(layout)), source_(std::move(source)) {}

 private:
  absl::StatusOr<ChunkPlace> Locate(const Shape& index) const override {
    const ChunkLayout& all = layout();
    int64_t stride = SizeOf(all.spec.dtype);
    ChunkPlace place = {.source = source_.get(), .size = stride};
    for (size_t i = index.size(); i-- > 0;) {
      const size_t axis = all.order.empty() ? i : all.order[i];
      const int64_t start = index[axis] * all.chunk_shape[axis];
      place.offset += start * stride;
      place.size *= std::min(all.chunk_shape[axis], all.spec.shape[axis] - start);
      stride *= all.spec.shape[axis];
    }
    return place;
  }

  std::shared_ptr<const Source> source_;
};

}  // namespace

Shape FlatChunkShape(const TensorSpec& spec, double density) {
  Shape chunk(spec.shape.size());
  int64_t room = static_cast<int64_t>(kChunkBytes * density) / SizeOf(spec.dtype);
  for (size_t axis = chunk.size(); axis-- > 0;) {
    const int64_t size = std::max<int64_t>(spec.shape[axis], 1);
    chunk[axis] = std::clamp<int64_t>(room, 1, size);
    room /= size;
  }
  return chunk;
}

std::shared_ptr<const ChunkedArray> FlatChunks(TensorView view, bool transposed, bool remote,
                                               const Shape& within) {
  ChunkLayout layout = {.label = "the input",
                        .spec = view.spec,
                        .chunk_shape = FlatChunkShape(view.spec, DensityOf(view)),
                        .short_edges = true,
                        .remote = remote,
                        .sequential = view.source->sequential()};
  bool cut = false;
  for (size_t axis = within.size(); axis-- > 0;) {
    int64_t& size = layout.chunk_shape[axis];
    size = cut ? 1 : std::min(size, within[axis]);
    cut |= size < view.spec.shape[axis];
  }
  if (transposed) {
    std::ranges::reverse(layout.spec.shape);
    std::ranges::reverse(layout.chunk_shape);
    layout.order.resize(layout.chunk_shape.size());
    std::iota(layout.order.rbegin(), layout.order.rend(), 0);
  }
  return std::make_shared<Flat>(std::move(layout), std::move(view.source));
}

}  // namespace sumac
