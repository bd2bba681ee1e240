// Takes one tile of a plan from its source, through any rewrites, into states, and those into
// results.

#ifndef SUMAC_CORE_CPU_TILE_FOLDER_H_
#define SUMAC_CORE_CPU_TILE_FOLDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/cpu/kernel_choice.h"
#include "core/cpu/tiling.h"
#include "core/plan/plan.h"
#include "core/tensor/source.h"

namespace sumac::cpu {

// The input that a fold takes in one turn on a worker: some tens of microseconds' worth.
inline constexpr int64_t kTurnBytes = 256 << 10;

// Thread-safe. `states` always means the states of one patch, in PatchStateBytes of memory.
class TileFolder {
 public:
  explicit TileFolder(Plan plan);

  static int64_t PatchStateBytes(const Plan& plan, const Tiling& tiling);

  const Plan& plan() const { return plan_; }
  const Tiling& tiling() const { return tiling_; }
  int64_t patch_state_bytes() const { return patch_state_bytes_; }
  // Where those of the plan's `state` begin among a patch's states.
  int64_t states_offset(size_t state) const { return work_[state].states_offset; }

  // Folds `tile` into `states`, which need no start if it is the first of a part. `source` holds
  // the input from byte `source_start` on. Results that need no states are written here.
  absl::Status Fold(const Source& source, int64_t source_start, const Tile& tile, std::byte* states,
                    std::span<Tensor> results) const;

  // Merges the states of the next part of `tile`'s patch into `states`.
  void Merge(const Tile& tile, const std::byte* next_part, std::byte* states) const;

  // Writes the other results of `tile`'s patch. Fails with OutOfRange if an integer does not fit.
  absl::Status Finish(const Tile& tile, const std::byte* states, std::span<Tensor> results) const;

 private:
  class Fragments;
  struct StateWork {
    KernelChoice kernels;
    int64_t states_offset = 0;
    // The one result of this state, if the kernel writes that itself; else -1.
    int written = -1;
    // Whether it takes a tile in pieces, so that their rewritten copies stay in L1.
    bool in_pieces = false;
  };
  // Where a panel or an element of a tile belongs, counted from the tile's first.
  struct Place {
    int32_t output = 0;
    int32_t index = 0;
  };
  // A tile, or a piece of one panel, as `panels` matrices one after the other.
  struct View {
    Matrix matrix;
    int64_t panels = 1;
    // Its first output within the tile, and its first index within the plan.
    int64_t output = 0;
    int64_t index = 0;
    // Whether its states hold nothing yet.
    bool fresh = false;
    // Whether replacing its marks has met a NaN.
    bool has_nan = false;
  };
  // What folding a tile fills.
  struct Target {
    const Tile& tile;
    std::byte* states;
    std::span<Tensor> results;
  };

  void MapTile();
  int WrittenResult(int state, const FoldKernel& kernel) const;
  absl::StatusOr<View> Fetch(const Source& source, int64_t source_start, const Tile& tile,
                             Fragments& fragments) const;
  absl::StatusOr<View> Decode(const View& view) const;
  absl::StatusOr<View> Regroup(const View& view, const Tile& tile) const;
  absl::StatusOr<View> Apply(const Rewrite& rewrite, const View& view) const;
  absl::Status FoldInPieces(const View& view, const Target& target) const;
  absl::Status FoldView(const View& plain, bool piece, const Target& target) const;
  absl::Status FoldPanels(const StateWork& work, const View& view, const Target& target) const;

  Plan plan_;
  Tiling tiling_;
  // Of the elements in the source, and of those that are folded.
  int64_t code_size_;
  int64_t element_size_;
  // Whether the row kernels are used, or those for columns.
  bool by_rows_;

  int64_t patch_state_bytes_ = 0;
  // In the order of the plan's states.
  absl::InlinedVector<StateWork, 2> work_;
  RegroupKernel regroup_;
  // For each panel of a tile, or each batch of them; or, where tiles are gathered, the offsets of
  // outputs and of indices.
  absl::InlinedVector<Place, 1> panels_;
  std::vector<int32_t> output_offsets_;
  std::vector<int32_t> index_offsets_;
};

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_TILE_FOLDER_H_
