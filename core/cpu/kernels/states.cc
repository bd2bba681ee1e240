// Loops that start, merge and finish states. The compiler vectorizes them for each target.

#include <algorithm>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/merges-inl.h"
#include "core/ops/finish.h"
#include "core/ops/visit_state.h"
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

// Wide values wait for their rounding in batches that stay in L1.
constexpr int64_t kBatch = 256;

template <class State>
void Start(int64_t count, std::byte* states) {
  std::fill_n(reinterpret_cast<State*>(states), count, State::Start());
}

template <class State>
void Merge(const std::byte* later_bytes, int64_t count, std::byte* state_bytes) {
  const auto* HWY_RESTRICT later = reinterpret_cast<const State*>(later_bytes);
  auto* HWY_RESTRICT states = reinterpret_cast<State*>(state_bytes);
  MergeEach([later](size_t i) { return later[i]; }, count, states);
}

template <class State>
void Reindex(int64_t ways, int64_t columns, int64_t first_index, std::byte* state_bytes) {
  auto* state = reinterpret_cast<State*>(state_bytes);
  for (int64_t way = 0; way < ways; ++way) {
    for (int64_t i = 0; i < columns; ++i, ++state) {
      if (state->index >= 0) state->index = first_index + state->index * ways + way;
    }
  }
}

template <DType kDType>
void StoreAs(const double* HWY_RESTRICT values, int64_t count, void* HWY_RESTRICT result) {
  for (int64_t i = 0; i < count; ++i) StoreFloat(values[i], kDType, result, i);
}

HWY_NOINLINE void StoreFloats(const double* values, int64_t count, DType dtype, void* result) {
  if (dtype == DType::kFloat16) return StoreAs<DType::kFloat16>(values, count, result);
  if (dtype == DType::kBfloat16) return StoreAs<DType::kBfloat16>(values, count, result);
  for (int64_t i = 0; i < count; ++i) StoreFloat(values[i], dtype, result, i);
}

template <int64_t kSize>
void StoreAs(const uint64_t* HWY_RESTRICT values, int64_t count, void* HWY_RESTRICT result) {
  for (int64_t i = 0; i < count; ++i) StoreBits(values[i], kSize, result, i);
}

HWY_NOINLINE void StoreIntegers(const uint64_t* values, int64_t count, int64_t size, void* result) {
  if (size == 1) return StoreAs<1>(values, count, result);
  if (size == 2) return StoreAs<2>(values, count, result);
  if (size == 4) return StoreAs<4>(values, count, result);
  StoreAs<8>(values, count, result);
}

template <class State>
HWY_INLINE bool ToIntegers(const State* states, int64_t count, const Finishing& f,
                           uint64_t* values) {
  const int64_t lowest = LowestOf(f.dtype);
  const uint64_t highest = HighestOf(f.dtype);
  uint64_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Exact exact = states[i].ToExact(f.reduced, f);
    values[i] = exact.low;
    misfits |= exact.Within(lowest, highest) ? 0 : 1;
  }
  return misfits == 0;
}

template <class State, class Float>
HWY_INLINE void ToFloats(const State* HWY_RESTRICT states, int64_t count, const Finishing& f,
                         Float* HWY_RESTRICT values) {
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<Float>(states[i].ToReal(f.reduced, f).Value());
    // Canonical, in the narrow type.
    values[i] = IsNan(value) ? static_cast<Float>(kNan) : value;
  }
}

// The C library's log would take one value at a time.
template <class Float>
HWY_INLINE void ToFloats(const LogSumExp* HWY_RESTRICT states, int64_t count,
                         const Finishing& /*f*/, Float* HWY_RESTRICT values) {
  const hn::ScalableTag<double> d;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  double logs[kBatch + kLanes];
  for (int64_t i = 0; i < count; ++i) logs[i] = IsFinite(states[i].max) ? states[i].sum : 1;
  hn::StoreU(hn::Set(d, 1), d, logs + count);
  for (int64_t i = 0; i < count; i += kLanes)
    hn::StoreU(hn::Log(d, hn::LoadU(d, logs + i)), d, logs + i);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<Float>(Canonical(states[i].max + logs[i]));
}

template <class State, class Float>
HWY_INLINE void ToComplexes(const State* HWY_RESTRICT states, int64_t count, const Finishing& f,
                            Float* HWY_RESTRICT parts) {
  for (int64_t i = 0; i < count; ++i) {
    const Complex value = states[i].ToComplex(f.reduced, f);
    parts[2 * i] = static_cast<Float>(Canonical(value.real));
    parts[2 * i + 1] = static_cast<Float>(Canonical(value.imag));
  }
}

// Finish, for a batch with some elements, none skipped, and no quantized result. Only a mean
// divides, and the compiler sees that where a loop has a branch to itself.
template <class State>
HWY_INLINE bool FinishBatch(const State* states, int64_t count, const Finishing& f, void* result) {
  // NOLINTBEGIN(bugprone-branch-clone)
  if constexpr (GivesExact<State>) {
    if (IsExact(f)) {
      uint64_t values[kBatch];
      const bool fit = f.ending.divide ? ToIntegers(states, count, f, values)
                                       : ToIntegers(states, count, f, values);
      StoreIntegers(values, count, SizeOf(f.dtype), result);
      return fit;
    }
  }
  if constexpr (GivesReal<State>) {
    if (f.dtype == DType::kFloat32) {
      auto* values = static_cast<float*>(result);
      f.ending.divide ? ToFloats(states, count, f, values) : ToFloats(states, count, f, values);
      return true;
    }
    double wide[kBatch];
    double* values = f.dtype == DType::kFloat64 ? static_cast<double*>(result) : wide;
    f.ending.divide ? ToFloats(states, count, f, values) : ToFloats(states, count, f, values);
    if (values == wide) StoreFloats(wide, count, f.dtype, result);
  }
  if constexpr (GivesComplex<State>) {
    if (f.dtype == DType::kComplex64) {
      auto* parts = static_cast<float*>(result);
      f.ending.divide ? ToComplexes(states, count, f, parts) : ToComplexes(states, count, f, parts);
    } else {
      ToComplexes(states, count, f, static_cast<double*>(result));
    }
  }
  // NOLINTEND(bugprone-branch-clone)
  return true;
}

template <class State>
bool FinishAll(const std::byte* state_bytes, const std::byte* nan_bytes, int64_t count,
               const Finishing& finishing, std::byte* result) {
  const Finishing f = finishing;  // A copy, which no store can change.
  const auto* states = reinterpret_cast<const State*>(state_bytes);
  const auto* nans = reinterpret_cast<const NanCount*>(nan_bytes);
  bool fit = true;
  if (nans != nullptr || f.reduced == 0 || f.result_scale != 0) {
    for (int64_t i = 0; i < count; ++i) {
      fit &= Finish(states[i], nans == nullptr ? 0 : nans[i].matches, f, result, i);
    }
    return fit;
  }
  for (int64_t i = 0; i < count; i += kBatch) {
    fit &= FinishBatch(states + i, std::min(kBatch, count - i), f, result + i * SizeOf(f.dtype));
  }
  return fit;
}

}  // namespace

StateKernel FindStateKernel(StateKind kind, DType dtype) {
  return VisitState(kind, dtype, []<class State>(std::type_identity<State>) {
    StateKernel kernel = {sizeof(State), &Start<State>, &Merge<State>, nullptr, &FinishAll<State>};
    if constexpr (requires { &State::index; }) kernel.reindex = &Reindex<State>;
    return kernel;
  });
}

int64_t Target() { return HWY_TARGET; }

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
