// Loops that take each element of a row by itself, for the best target of this CPU. A mask has a
// byte for each element, which is 0 or 1.

#ifndef SUMAC_CORE_SWEEP_LOOPS_H_
#define SUMAC_CORE_SWEEP_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "core/tensor/dtype.h"

namespace sumac::sweep {

enum class Test : uint8_t { kNotNan, kNotMark, kNotZero, kNotFinite };

// `dtype` is one that a sweep folds: no float of under 32 bits.
struct Loops {
  // Sets `out` where the test holds and `within` is set, and gives how many that are. `within` may
  // be null. Integers take only kNotMark and kNotZero.
  int64_t (*test)(Test test, DType dtype, uint64_t mark, const std::byte* in, const uint8_t* within,
                  int64_t count, uint8_t* out);
  // Copies elements of `size` bytes, with the one at `fill` wherever `keep` is not set.
  void (*fill)(int64_t size, const std::byte* in, const uint8_t* keep, const std::byte* fill,
               int64_t count, std::byte* out);
  // Copies elements of `size` bytes that lie `step` elements apart.
  void (*gather)(int64_t size, const std::byte* in, int64_t step, int64_t count, std::byte* out);
  // For real dtypes.
  void (*to_doubles)(DType dtype, const std::byte* in, int64_t count, double* out);
  // Signed integers become unsigned, and complex numbers real.
  void (*absolute)(DType dtype, const std::byte* in, int64_t count, std::byte* out);
  // For float32 or float64. `b_step` is 0 or 1.
  void (*subtract)(DType dtype, const std::byte* a, const std::byte* b, int64_t b_step,
                   int64_t count, std::byte* out);
  void (*multiply)(const double* a, const double* b, int64_t b_step, int64_t count, double* out);
  void (*root)(const double* in, int64_t count, double* out);
  // Unsigned numbers in the order of the real elements: of 32 bits, or of 64 for elements of 64.
  void (*to_keys)(DType dtype, const std::byte* in, int64_t count, std::byte* keys);
  // Of the keys that `keep` has and that begin as `lowest` does, gives the `bits` bits above the
  // last `shift`, and returns how many. `keep` may be null. `digits` has room for `count`.
  int64_t (*next_digits)(int64_t size, const std::byte* keys, const uint8_t* keep, int64_t count,
                         uint64_t lowest, int shift, int bits, int32_t* digits);
  // Whether all are finite, and not under `least`.
  bool (*all_within)(const double* in, int64_t count, double least);
  // The whole part of `(x - start) * scale`, or -1 if that is outside [0, bins). Where it is all
  // but whole, and so rounding may have decided it, this gives `-2 - that whole number`. Returns
  // whether it was sure of all.
  bool (*guess_bins)(const double* in, int64_t count, double start, double scale, int32_t bins,
                     int32_t* out);
  int64_t (*count)(const uint8_t* mask, int64_t count);
  void (*count_each)(const uint8_t* mask, int64_t count, uint16_t* counts);
};

const Loops& FindLoops();

// How near to an edge, in bins, `guess_bins` is no longer sure.
inline constexpr double kNearEdge = 1e-6;

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_LOOPS_H_
