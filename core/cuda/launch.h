// What a kernel is told: plain data, planned on the host and passed by value.
//
// A launch covers one *box* (boxes.h) of at most 2 GiB, so that kernels count in 32 bits.

#ifndef SUMAC_CORE_CUDA_LAUNCH_H_
#define SUMAC_CORE_CUDA_LAUNCH_H_

#include <cstddef>
#include <cstdint>

#include "core/ops/finishing.h"
#include "core/ops/state_kind.h"
#include "core/tensor/host_device.h"

// Device code cannot call the methods of std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace sumac::cuda {

// Kernels read global memory in aligned chunks of this many bytes, so they may touch the bytes
// around their input, up to the nearest multiple on either side.
inline constexpr uint32_t kChunk = 16;
inline constexpr int64_t kMaxBoxBytes = int64_t{1} << 31;
inline constexpr int kMaxDims = 32;
inline constexpr int kMaxTargets = 32;
inline constexpr uint32_t kMaxFoldThreads = 256;
inline constexpr uint32_t kMaxMergeThreads = 512;

// Divides numbers under 2^31 by multiplying, as Granlund and Montgomery do.
struct Divisor {
  uint32_t value = 1;
  uint32_t magic = 1;
  uint32_t shift = 0;

  static Divisor Of(int64_t value) {
    uint32_t shift = 0;
    while ((int64_t{1} << shift) < value) ++shift;
    const int64_t magic = (((int64_t{1} << shift) - value) << 32) / value + 1;
    return {static_cast<uint32_t>(value), static_cast<uint32_t>(magic), shift};
  }

  // Returns the remainder, and leaves the quotient in `n`.
  SUMAC_HD_INLINE uint32_t Take(uint32_t& n) const {
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{n} * magic >> 32) + n) >> shift;
    const uint32_t remainder = n - quotient * value;
    n = quotient;
    return remainder;
  }
};

struct Grid {
  uint32_t blocks = 1;
  uint32_t threads = 1;
  uint32_t shared_bytes = 0;
};

// The four innermost dimensions of a box, outermost first. Rows are [batch, depth], columns are
// [depth, width], and the others are then 1.
struct Extents {
  uint32_t outer = 1;  // Reduced.
  uint32_t batch = 1;  // Kept.
  uint32_t depth = 1;  // Reduced.
  uint32_t width = 1;  // Kept.
};

// The kept, or the reduced, dimensions outside of those four, innermost first.
struct FarDims {
  uint32_t rank = 0;
  Divisor size[kMaxDims / 2];
  uint32_t stride[kMaxDims / 2] = {};
};

// A tile is copied in contiguous *segments*: one for each index of this dimension and of `outer`.
enum class Cut : uint8_t { kNowhere, kOuter, kBatch, kDepth };

// How the fold kernel covers a box. A block copies tiles into shared memory, where its threads can
// read them in any order at no cost. The outputs of a tile are a *patch*; the tiles of a patch are
// its *steps*, which are dealt out to `splits` blocks. Strides and pitches count bytes.
struct Tiling {
  Grid grid;
  Extents box;
  Extents tile;
  FarDims far_kept;
  FarDims far_reduced;
  Divisor outer_tiles;
  Divisor batch_tiles;
  Divisor depth_tiles;
  Divisor width_tiles;
  Divisor patches;
  uint32_t steps = 1;
  uint32_t splits = 1;
  uint32_t outputs = 1;

  // In global memory, where the first element lies `skew` bytes into a chunk.
  uint32_t skew = 0;
  uint32_t outer_stride = 0;
  uint32_t batch_stride = 0;
  uint32_t depth_stride = 0;
  // In shared memory. Each equals its stride modulo kChunk, so chunks stay aligned on both sides.
  uint32_t outer_pitch = 0;
  uint32_t batch_pitch = 0;
  uint32_t depth_pitch = 0;

  Cut cut = Cut::kNowhere;
  // Between the segments of the dimension that `cut` names.
  uint32_t segment_stride = 0;
  uint32_t segment_pitch = 0;
  // The most bytes of a segment's first chunk that lie before it.
  uint32_t most_lead = 0;
  // While they copy, threads are laid out as these three numbers, the first of them fastest.
  Divisor chunk_lanes;
  Divisor segment_lanes;
  uint32_t copy_outer_lanes = 1;

  // Whether one tile holds all elements of more outputs than there are threads. Each thread then
  // takes whole outputs in turn. Otherwise threads are laid out as the four numbers below, the
  // first of them fastest, and the *lanes* of an output merge their states at the end.
  bool many_outputs = false;
  Divisor width;
  Divisor depth_lanes;
  Divisor batch;
  uint32_t outer_lanes = 1;
  // Whether rows are long enough to be read from shared memory a chunk at a time.
  bool by_chunks = false;
};

// What a kernel makes of an element's bits. Kinds and dtypes that differ only in these constants
// share a kernel: min is the max of mirrored values, say.
struct ElementFormat {
  StateKind kind = StateKind::kSum;
  DType dtype = DType::kFloat32;
  bool skip_nan = false;
  // For the top 32 bits of a float or double: `& keep_sign` takes its magnitude, and `^ flip_sign`
  // mirrors it.
  uint32_t keep_sign = ~0U;
  uint32_t flip_sign = 0;
  // An integer's value is (min(bits, cap) ^ sign) - sign, and its real value that with `offset` for
  // the last term, times `scale`.
  uint32_t cap = ~0U;
  uint64_t sign = 0;
  double offset = 0;
  double scale = 1;
  // An element's *key*, (bits & keep) ^ flip, is the greater the better the element is.
  uint64_t keep = ~uint64_t{0};
  uint64_t flip = 0;
  // Keys from this one up are counted; for `all` it is the key of a zero.
  uint64_t threshold = 0;
};

// Where one op's results for the outputs of a box go.
struct Target {
  Finishing finishing;
  // Of the result's dtype, so that no thread has to work them out.
  int64_t size = 0;
  int64_t lowest = 0;
  uint64_t highest = 0;
  void* results = nullptr;
  // Set to 1 if an integer does not fit.
  uint8_t* misfit = nullptr;
  // The NanCount of each output, or null.
  const void* nans = nullptr;
};

// Folds a box into `partials[split][output]`, or, where that is null, straight into `target`, which
// must then be plain (carriers.h).
struct FoldLaunch {
  Tiling tiling;
  ElementFormat format;
  // Aligned to a chunk.
  const std::byte* input = nullptr;
  // The index of the box's first element among those of its output.
  int64_t first_index = 0;
  void* partials = nullptr;
  Target target;
};

// Merges the partial states of each output, always in the same order, and finishes them.
struct MergeLaunch {
  Grid grid;
  ElementFormat format;
  const void* partials = nullptr;
  uint32_t splits = 0;
  uint32_t outputs = 0;
  Divisor outputs_per_block;
  // The states that earlier boxes left, and where to leave them for later ones. Either may be null.
  const void* earlier = nullptr;
  void* later = nullptr;
  uint32_t target_count = 0;
  Target targets[kMaxTargets];
};

// Copies units [first, first + count) of a strided view, in row-major order, to `out`.
struct GatherLaunch {
  Grid grid;
  const std::byte* input = nullptr;
  std::byte* out = nullptr;
  // A power of two, up to kChunk, that divides both addresses and all strides.
  uint32_t unit_bytes = 1;
  uint32_t count = 0;
  uint64_t first = 0;
  // Innermost first.
  uint32_t rank = 0;
  uint64_t size[kMaxDims + 1] = {};
  uint64_t stride[kMaxDims + 1] = {};
};

}  // namespace sumac::cuda
// NOLINTEND(modernize-avoid-c-arrays)

#endif  // SUMAC_CORE_CUDA_LAUNCH_H_
