// Takes accumulators into a spill, and from there to a sink.

#ifndef SUMAC_CORE_CPU_KERNELS_SPILL_INL_H_
#define SUMAC_CORE_CPU_KERNELS_SPILL_INL_H_

#include "core/cpu/kernels/merges-inl.h"
#include "core/cpu/kernels/policy-inl.h"
#include "core/ops/wide.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

template <class P>
HWY_INLINE typename P::Acc LoadAcc(typename P::Spill spill, size_t at) {
  typename P::Acc acc;
  HWY_UNROLL(4)
  for (size_t v = 0; v < P::kVectors; ++v) acc.v[v] = hn::LoadU(P::kD, spill[v] + at);
  return acc;
}

// Stores as many of the lowest lanes as `d` has.
template <class P, class D = typename P::D>
HWY_INLINE void StoreAcc(const typename P::Acc& acc, typename P::Spill spill, size_t at, D d = {}) {
  HWY_UNROLL(4)
  for (size_t v = 0; v < P::kVectors; ++v) {
    hn::StoreU(hn::ResizeBitCast(d, acc.v[v]), d, spill[v] + at);
  }
}

// For a policy's Write: stores `value(i)` as each element, with one NaN for all.
template <class Result, class Value>
HWY_INLINE void WriteEach(size_t count, std::byte* result, Value value) {
  auto* HWY_RESTRICT out = reinterpret_cast<Result*>(result);
  for (size_t i = 0; i < count; ++i) {
    auto x = static_cast<Result>(value(i));
    if constexpr (WideFloat<Result>) x = IsNan(x) ? static_cast<Result>(kNan) : x;
    out[i] = x;
  }
}

// For a policy's Write: finishes each state while it is in registers, as an element of its own
// type.
template <class P, Ending kEnding = Ending()>
HWY_INLINE void WriteFinished(typename P::Spill spill, size_t count, const Finishing& f,
                              std::byte* result) {
  const Finishing plain = {.ending = kEnding, .reduced = f.reduced, .ddof = f.ddof};
  const ColumnBlock block = {.rows = static_cast<size_t>(f.reduced)};
  WriteEach<typename P::Element>(count, result, [&](size_t i) {
    return P::Column(spill, i, block).ToReal(plain.reduced, plain).Value();
  });
}

template <class T>
inline constexpr DType kFloatDType = sizeof(T) == 8 ? DType::kFloat64 : DType::kFloat32;

// Takes the first `count` outputs of `spill` to those of `sink` from `first` on.
template <class P, class State = typename P::State>
void Drain(std::byte* room, size_t count, const ColumnBlock& source, const Sink& sink,
           size_t first) {
  const auto spill = P::Spill::At(room);
  if constexpr (HasWrite<P>) {
    if (const Finishing* f = sink.finishing; f != nullptr) {
      const size_t bytes = count * SizeOf(f->dtype);
      std::byte* const result = sink.data + first * SizeOf(f->dtype);
      P::Write(spill, count, *f, result);
      // The next results will follow these. Stores that miss the cache hold up all later ones.
      for (size_t line = 0; line < bytes; line += kCacheLine) PrefetchAt(result, bytes + line);
      return;
    }
  }
  const ColumnBlock block = source;  // A copy, which no store can change.
  State* HWY_RESTRICT states = reinterpret_cast<State*>(sink.data) + first;
  if (sink.fresh) {
    for (size_t i = 0; i < count; ++i) states[i] = P::Column(spill, i, block);
  } else {
    MergeEach([&](size_t i) HWY_ATTR { return P::Column(spill, i, block); }, count, states);
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_SPILL_INL_H_
