#include "core/formats/file_tensor.h"

#include <utility>

#include "core/formats/element_source.h"
#include "core/storage/mapped_source.h"

namespace sumac {
namespace {

// Over zlib's state and the buffers of a deflated member, and the window of a slice.
constexpr int64_t kReaderBytes = 256 << 10;

}  // namespace

FileTensor TensorAt(const std::shared_ptr<const File>& file, int64_t start, TensorSpec spec,
                    std::endian order) {
  FileTensor tensor = {.spec = std::move(spec), .remote = file->remote()};
  tensor.source = std::make_shared<ElementSource>(file, start, tensor.spec.dtype, order);
  if (order == std::endian::little) tensor.place = {file, start};
  return tensor;
}

Block BlockOf(const FileTensor& tensor) {
  return {.spec = tensor.spec,
          .source = tensor.source,
          .fortran_order = tensor.fortran_order,
          .reader_bytes = kReaderBytes,
          .remote = tensor.remote,
          .chunks = tensor.chunks,
          .decoding = tensor.description == nullptr ? std::nullopt : tensor.description->decoding};
}

Block BlockInPlace(const FileTensor& tensor) {
  Block block = BlockOf(tensor);
  if (tensor.place.file == nullptr) return block;
  if (auto mapped =
          MappedSource::Create(tensor.place.file, tensor.place.start, block.spec.bytes())) {
    block.source = mapped;
    block.verify = [mapped] { return mapped->Check(); };
  }
  return block;
}

}  // namespace sumac
