// Compiles the kernel bodies for the stand-in: a block's threads run one after another, phase by
// phase.

#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "core/cuda/kernels/sweep_bodies.h"
#include "core/cuda/kernels/table.h"
#include "tests/core/cuda/host_runtime.h"

namespace sumac::cuda {
namespace {

class HostBlock {
 public:
  template <class T>
  using PerThread = std::array<T, kMaxFoldThreads>;

  HostBlock(const Grid& grid, bool backwards)
      : grid_(grid), backwards_(backwards), shared_((grid.shared_bytes + kChunk - 1) / kChunk) {}

  // Nothing of one block's shared memory is left for the next.
  void Begin(uint32_t turn) {
    index_ = backwards_ ? grid_.blocks - 1 - turn : turn;
    std::fill_n(shared(), grid_.shared_bytes, std::byte{0xff});
  }

  uint32_t index() const { return index_; }
  std::byte* shared() { return reinterpret_cast<std::byte*>(shared_.data()); }

  template <class Phase>
  void Each(Phase phase) const {
    for (uint32_t i = 0; i < grid_.threads; ++i) phase(backwards_ ? grid_.threads - 1 - i : i);
  }
  template <class Phase>
  void Last(Phase phase) const {
    Each(phase);
  }

 private:
  Grid grid_;
  bool backwards_;
  uint32_t index_ = 0;
  std::vector<Chunk<uint8_t>> shared_;
};

template <class Body>
void RunBody(const void* launch, const Grid& grid, bool backwards) {
  HostBlock block(grid, backwards);
  for (uint32_t turn = 0; turn < grid.blocks; ++turn) {
    block.Begin(turn);
    Body::Run(*static_cast<const typename Body::Launch*>(launch), block);
  }
}

}  // namespace

struct HostEntry {
  template <class Body>
  static Kernel Of() {
    static constexpr HostKernel kKernel = {sizeof(typename Body::Launch), Body::kThreads,
                                           &RunBody<Body>};
    return &kKernel;
  }
};

template struct KernelTable<HostEntry>;

}  // namespace sumac::cuda
