// bare_decoder PATH NAME: reads and decompresses each chunk of a tensor, on every core, and does
// nothing with it. It does so for each line of standard input, and answers with an empty line.

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "core/formats/tensor_file.h"
#include "core/query/select.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace {

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::abort();
}

void DecodeAll(const std::string& path, const std::string& name, std::vector<Buffer>& buffers) {
  const FileTensor tensor = TensorFile::Open({}, path).value()->Find(name).value();
  const ChunkSelection all = Select(BlockOf(tensor), {}, {}).value().selection;
  const std::vector<Piece> pieces = PiecesOf(all, {Shape(all.spec.shape.size()), all.spec.shape});
  const int64_t room = tensor.chunks->room_bytes();
  std::atomic<size_t> next = 0;
  ForEachAtOnce(buffers.size(), buffers.size(), [&](size_t thread) {
    Buffer& buffer = buffers[thread];
    if (buffer.size() == 0) buffer = Buffer::Allocate(3 * room).value();
    for (size_t i = next++; i < pieces.size(); i = next++) {
      PackedChunk chunk = {pieces[i].ChunkIndex()};
      Require(tensor.chunks->Read({&chunk, 1}, buffer.span().first(room)));
      if (chunk.written)
        Require(tensor.chunks->Unpack(chunk, buffer.span().subspan(room)).status());
    }
  });
}

}  // namespace
}  // namespace sumac

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::vector<sumac::Buffer> buffers(std::thread::hardware_concurrency());
  for (std::string line; std::getline(std::cin, line);) {
    sumac::DecodeAll(argv[1], argv[2], buffers);
    std::cout << std::endl;
  }
  return 0;
}
