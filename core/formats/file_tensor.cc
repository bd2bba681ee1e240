#include "core/formats/file_tensor.h"

#include "core/storage/mapped_source.h"

namespace sumac {
namespace {

// Over zlib's state and the buffers of a deflated member, and the window of a slice.
constexpr int64_t kReaderBytes = 256 << 10;

}  // namespace

Block BlockOf(const FileTensor& tensor) {
  return {tensor.spec, tensor.source, tensor.fortran_order, kReaderBytes};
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
