// Where templates end: the SIMD kernels as function pointers, for the best target of this CPU.

#ifndef SUMAC_CORE_CPU_KERNELS_KERNELS_H_
#define SUMAC_CORE_CPU_KERNELS_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "core/ops/finishing.h"
#include "core/ops/state_kind.h"
#include "core/tensor/dtype.h"

namespace sumac::cpu {

// Stands for a copy that has not been made, of bytes that lie in fragments.
class LazyCopy {
 public:
  virtual ~LazyCopy() = default;
  // Where the `size` bytes that belong `at` are: in their fragment, at any alignment, or else
  // there.
  virtual const std::byte* Find(const std::byte* at, size_t size) = 0;
};

// The most of a row that a kernel takes at a time. Most blocks then lie within one of gRPC's
// fragments, and four of them stay in L1 for a second look.
inline constexpr size_t kRowBlockBytes = 4 << 10;

// Shorter rows cannot be read through a LazyCopy.
inline constexpr size_t kLeastLazyRowBytes = kRowBlockBytes / 2;

// Rows of elements, aligned for their dtype. Neither count is zero; the stride counts elements.
struct Matrix {
  const std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  // While it works on a byte, a kernel prefetches the one that lies this far from it.
  uintptr_t ahead = 0;
  // If set, every block is read through it. For the row kernels only.
  LazyCopy* lazy = nullptr;
  // How many such matrices follow each other, without gaps between their rows. Each has outputs of
  // its own for columns. They share those for rows, and the index runs on from panel to panel.
  int64_t panels = 1;
};

// The most rows, and the most columns, of a Matrix with several panels.
inline constexpr int64_t kMostPanelSide = 128;

// Hardware prefetchers stop at each page's end; looking this far ahead carries them over it.
inline constexpr uintptr_t kPrefetchBytes = 1024;

// From here up, the quarters of a matrix are long runs, and kernels read them side by side.
inline constexpr size_t kLargePanelBytes = 16 << 10;

// The most of each row that a column kernel takes at a time. Shorter runs waste what the hardware
// prefetches past their ends.
inline constexpr int64_t kStripBytes = 16 << 10;

// Where a kernel leaves what it has folded: a state for each output, or else its result.
struct Sink {
  std::byte* data = nullptr;
  // Whether the states hold nothing yet.
  bool fresh = false;
  // If set, `data` is that of this result.
  const Finishing* finishing = nullptr;
};

struct InnerLoops;

struct FoldKernel {
  // Fold each row, or each column, of `matrix` into its own output. The first element of each has
  // `first_index` among the reduced ones.
  void Rows(const Matrix& matrix, int64_t first_index, const Sink& sink) const;
  void Columns(const Matrix& matrix, int64_t first_index, const Sink& sink) const;
  // Whether a sink may be this result, which then has the bits that its states would give. For a
  // plain input without skipped NaNs, and a matrix that holds all elements of its outputs.
  bool Writes(const Finishing& finishing, bool by_rows) const;

  explicit operator bool() const { return loops != nullptr; }

  const InnerLoops* loops = nullptr;
};

// Each family returns an empty one for a state or dtype that it has no kernel for. Only the args
// and the moments heed `skip_nan`; for the other states NaNs are replaced beforehand.
FoldKernel FindSumKernel(StateKind kind, DType dtype);
FoldKernel FindProductKernel(StateKind kind, DType dtype);
FoldKernel FindExtremeKernel(StateKind kind, DType dtype);
FoldKernel FindArgKernel(StateKind kind, DType dtype, bool skip_nan);
FoldKernel FindCountKernel(StateKind kind, DType dtype);
FoldKernel FindStatisticKernel(StateKind kind, DType dtype, bool skip_nan);

// Loops over `count` states.
struct StateKernel {
  int64_t state_size = 0;
  void (*start)(int64_t count, std::byte* states) = nullptr;
  void (*merge)(const std::byte* later, int64_t count, std::byte* states) = nullptr;
  // For states of a matrix whose rows were read `ways` at a time, as one: makes each index that of
  // the true row, counted from `first_index`. Null for a state without an index.
  void (*reindex)(int64_t ways, int64_t columns, int64_t first_index, std::byte* states) = nullptr;
  // `nan_counts` may be null. Returns false if an integer does not fit the result's dtype.
  bool (*finish)(const std::byte* states, const std::byte* nan_counts, int64_t count,
                 const Finishing& finishing, std::byte* result) = nullptr;
};

StateKernel FindStateKernel(StateKind kind, DType dtype);

// Writes `scale * (x - zero_point)` for `count` elements. `to` is float64 for integers of any size,
// or float32 for any dtype of up to 16 bits.
using WidenFn = void (*)(const std::byte* in, int64_t count, double zero_point, double scale,
                         std::byte* out);
WidenFn FindWidenKernel(DType from, DType to);

// Copies `count` elements of float32, float64 or a complex dtype, with `fill` in place of each NaN.
// `out` may be `in`.
using ReplaceNanFn = void (*)(const std::byte* in, int64_t count, double fill, std::byte* out);
ReplaceNanFn FindReplaceNanKernel(DType dtype);

// Copies `count` decoded values of float32 or float64, with `fill` in place of each missing one,
// and `nan_fill` in place of each other NaN. Returns whether there was such a NaN.
using ReplaceMarksFn = bool (*)(const std::byte* in, int64_t count, double fill, double nan_fill,
                                std::byte* out);
ReplaceMarksFn FindReplaceMarksKernel(DType dtype);

// Moves the elements of a tile about, so that a kernel finds long runs of them.
struct RegroupKernel {
  // out[c * out_stride + r] = in[r * columns + c], quickest for few columns.
  void (*transpose)(const std::byte* in, int64_t rows, int64_t columns, std::byte* out,
                    int64_t out_stride) = nullptr;
  // out[r * out_stride + c] = in[row_offsets[r] + column_offsets[c]].
  void (*gather)(const std::byte* in, const int32_t* row_offsets, int64_t rows,
                 const int32_t* column_offsets, int64_t columns, std::byte* out,
                 int64_t out_stride) = nullptr;
};

RegroupKernel FindRegroupKernel(int64_t element_size);

// The target that these functions choose, such as "AVX2".
const char* SimdTarget();

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_KERNELS_KERNELS_H_
