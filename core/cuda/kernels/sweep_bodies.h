// The kernels of a sweep, for every dtype, operand and state. sweep_launch.h says how they fit
// together.

#ifndef SUMAC_CORE_CUDA_KERNELS_SWEEP_BODIES_H_
#define SUMAC_CORE_CUDA_KERNELS_SWEEP_BODIES_H_

#include <cstddef>
#include <cstdint>

#include "core/cuda/kernel_table.h"
#include "core/cuda/kernels/any_state.h"
#include "core/cuda/kernels/block.h"
#include "core/cuda/kernels/sweep_reader.h"
#include "core/cuda/sweep_launch.h"

namespace sumac::cuda {

// Goes from `at` to the place that is number `index` among the dimensions [begin, end).
SUMAC_HD_INLINE Offsets Advance(Offsets at, const Walk& walk, uint32_t begin, uint32_t end,
                                uint32_t index) {
  SUMAC_NO_UNROLL
  for (uint32_t i = begin; i < end; ++i) {
    const int64_t steps = walk.steps[i].size.Take(index);
    SUMAC_UNROLL
    for (int track = 0; track < Track::kCount; ++track) {
      at.of[track] += steps * walk.steps[i].strides[track];
    }
  }
  return at;
}

struct SweepBody {
  using Launch = SweepLaunch;
  static constexpr uint32_t kThreads = kSweepThreads;
  static constexpr uint32_t kResident = 3;

  template <class Block>
  SUMAC_HD_INLINE static void Run(const SweepLaunch& launch, Block& block) {
    block.Last([&](uint32_t thread) {
      const uint32_t id = block.index() * launch.grid.threads + thread;
      if (id < launch.threads) FoldShare(launch, id);
    });
  }

 private:
  static constexpr int64_t kNowhere = -1;

  SUMAC_HD_INLINE static void FoldShare(const SweepLaunch& launch, uint32_t far_lane) {
    const Walk& walk = launch.walk;
    const TallyFormat& tally = launch.tally;
    const uint32_t near_lane = launch.near_lanes.Take(far_lane);
    const uint32_t output = launch.outputs.Take(far_lane);
    uint32_t lane = far_lane * launch.near_lanes.value + near_lane;
    const Offsets own = Advance({}, walk, 0, walk.kept, output);
    const int64_t place = launch.tables.value == 1 ? own.of[Track::kPlace] : output;
    std::byte* const states =
        launch.states +
        (launch.tables.Take(lane) * launch.table_stride + place * tally.width) * tally.type.bytes;

    // A state stays in registers while neighbours have its label and its bin.
    AnyState state;
    std::byte* held = nullptr;
    const uint32_t end = Min(launch.behind, (far_lane + 1) * launch.share);
    SUMAC_NO_UNROLL
    for (uint32_t i = far_lane * launch.share + near_lane; i < end; i += launch.near_lanes.value) {
      Element element = ReadElement(launch, Advance(own, walk, walk.kept, walk.rank, i));
      const int64_t bin = Takes(launch, element) ? BinOf(tally, element.value) : kNowhere;
      if (bin == kNowhere) continue;
      std::byte* const slot =
          states + (element.label * launch.group_stride + bin) * tally.type.bytes;
      if (slot != held) {
        PutBack(tally, state, held);
        state = tally.counts ? AnyState() : LoadState(tally.type, slot);
        held = slot;
      }
      MakeTerm(tally.folds, element);
      AddElement(tally.type, element, state);
    }
    PutBack(tally, state, held);
  }

  SUMAC_HD_INLINE static void PutBack(const TallyFormat& tally, const AnyState& state,
                                      std::byte* slot) {
    if (slot == nullptr) return;
    if (tally.counts) {
      AddTo(reinterpret_cast<uint64_t*>(slot), state.words[0]);
    } else {
      StoreState(tally.type, state, slot);
    }
  }

  SUMAC_HD_INLINE static bool Takes(const SweepLaunch& launch, const Element& element) {
    const Reading& x = element.value;
    const bool number = !element.left_out && !IsNan(x.real) && !IsNan(x.imag);
    switch (launch.tally.takes) {
      case TallyFormat::kKept:
        return launch.skip_nan ? number : !element.left_out;
      case TallyFormat::kNumbers:
        return number;
      case TallyFormat::kNonfinite:
        return !element.left_out && !IsFinite(x.real);
      case TallyFormat::kAllButNumbers:
        break;
    }
    return !number;
  }

  SUMAC_HD_INLINE static int64_t BinOf(const TallyFormat& tally, const Reading& x) {
    if (tally.sketched) return tally.sketch.BucketOf(x.real);
    const double* const edges = tally.edges;
    if (edges == nullptr) return 0;
    const auto reaches = [&](double edge) {
      return edge < x.real || (edge == x.real && x.rest >= 0);
    };
    const double last = edges[tally.width];
    if (!reaches(edges[0]) || x.real > last || (x.real == last && x.rest > 0)) return kNowhere;
    uint32_t bin = 0;
    SUMAC_NO_UNROLL
    for (uint32_t left = tally.width; left > 1; left -= left / 2) {
      bin += reaches(edges[bin + left / 2]) ? left / 2 : 0;
    }
    return bin;
  }

  SUMAC_HD_INLINE static void MakeTerm(TallyFormat::Folds folds, Element& element) {
    Reading& x = element.value;
    switch (folds) {
      case TallyFormat::kValue:
        return;
      case TallyFormat::kRootWeighted:
        x.real *= sqrt(element.weight);
        return;
      case TallyFormat::kValuePair:
        break;
      case TallyFormat::kImaginaryPair:
        x.real = x.imag;
        break;
      case TallyFormat::kMagnitudePair:
        x.real = fabs(x.real);
        break;
      case TallyFormat::kSquarePair:
        x.real *= x.real;
        break;
      case TallyFormat::kWeight:
        x.real = 1;
        break;
    }
    x.real *= element.weight;
    x.imag = element.weight;
  }
};

struct TableMergeBody {
  using Launch = TableMergeLaunch;
  static constexpr uint32_t kThreads = kSweepThreads;
  static constexpr uint32_t kResident = 3;

  template <class Block>
  SUMAC_HD_INLINE static void Run(const TableMergeLaunch& launch, Block& block) {
    block.Last([&](uint32_t thread) {
      uint32_t table = block.index() * launch.grid.threads + thread;
      const uint32_t slot = launch.slots.Take(table);
      if (table >= launch.kept) return;
      const auto in_table = [&](uint64_t which) {
        return launch.states + (which * launch.slots.value + slot) * launch.type.bytes;
      };
      std::byte* const into = launch.kept == 1 ? InTotals(launch, slot) : in_table(table);
      AnyState state = LoadState(launch.type, into);
      SUMAC_NO_UNROLL
      for (table += launch.kept == 1 ? 0 : launch.kept; table < launch.tables;
           table += launch.kept) {
        MergeState(launch.type, LoadState(launch.type, in_table(table)), state);
      }
      StoreState(launch.type, state, into);
    });
  }

 private:
  SUMAC_HD_INLINE static std::byte* InTotals(const TableMergeLaunch& launch, uint32_t group) {
    const uint32_t bin = launch.width.Take(group);
    const uint32_t output = launch.outputs.Take(group);
    const int64_t place = Advance({}, launch.walk, 0, launch.walk.kept, output).of[Track::kPlace];
    return launch.totals +
           (group * launch.group_stride + place * launch.width.value + bin) * launch.type.bytes;
  }
};

struct StartBody {
  using Launch = StartLaunch;
  static constexpr uint32_t kThreads = kSweepThreads;
  static constexpr uint32_t kResident = 4;

  template <class Block>
  SUMAC_HD_INLINE static void Run(const StartLaunch& launch, Block& block) {
    block.Last([&](uint32_t thread) {
      const uint64_t all = uint64_t{launch.grid.blocks} * launch.grid.threads;
      SUMAC_NO_UNROLL
      for (uint64_t i = block.index() * launch.grid.threads + thread; i < launch.count; i += all) {
        StoreState(launch.type, launch.start, launch.states + i * launch.type.bytes);
      }
    });
  }
};

template <class Entry>
SweepKernels KernelTable<Entry>::Sweep() {
  return {Entry::template Of<StartBody>(), Entry::template Of<SweepBody>(),
          Entry::template Of<TableMergeBody>()};
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_SWEEP_BODIES_H_
