// Folds the tiles of a sweep into its tallies.

#ifndef SUMAC_CORE_SWEEP_TALLY_FOLDER_H_
#define SUMAC_CORE_SWEEP_TALLY_FOLDER_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/kernel_choice.h"
#include "core/sweep/bins.h"
#include "core/sweep/sheet.h"

namespace sumac::sweep {

// For each of a plan's tallies, where those of a run of outputs begin.
using Tallies = absl::InlinedVector<std::byte*, 4>;
// Some of them, by their index.
using TallySet = std::bitset<2 * kMaxOps>;

// Thread-safe.
class TallyFolder {
 public:
  struct Target {
    // Those of the tile's region.
    Tallies tallies;
    TallySet wanted;
    // For Tally::kKeys, and for Tally::kDigits.
    std::byte* keys = nullptr;
    int pass = 0;
  };

  // `plan` must outlive it.
  explicit TallyFolder(const SweepPlan& plan);

  // `scratch` has Sheet::ScratchBytes. Fails as Sheet::Read does.
  absl::Status Fold(const Tile& tile, const Target& target, std::span<std::byte> scratch) const;

  // For one tally of `count` outputs.
  void Start(size_t tally, int64_t count, std::byte* states) const;
  void Merge(size_t tally, const std::byte* later, int64_t count, std::byte* states) const;

 private:
  class Visitor;

  using MergeAt = void (*)(const std::byte* later, const Segment& segment, std::byte* states);

  struct Kernels {
    cpu::KernelChoice plain;
    // For the moments of floats, which have no value that could stand in for one that is left out.
    cpu::FoldKernel skipping;
    MergeAt merge_at = nullptr;
  };

  const SweepPlan& plan_;
  const HistogramBins histogram_;
  std::vector<Kernels> kernels_;
};

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_TALLY_FOLDER_H_
