#include "core/cpu/ordered_fold.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace sumac::cpu {
namespace {

int64_t StateSlots(const Tiling& tiling) {
  return tiling.LivePatches() * (tiling.parts() > 1 ? 2 : 1);
}

int64_t BandBytes(const Plan& plan, const Tiling& tiling, const Tile& first) {
  return plan.reduced == 0 ? 0 : tiling.BandElements(first) * SizeOf(plan.input.dtype);
}

}  // namespace

int64_t OrderedFold::MemoryNeeded(const Plan& plan) {
  const Tiling tiling(plan);
  return plan.result_bytes() + StateSlots(tiling) * TileFolder::PatchStateBytes(plan, tiling) +
         BandBytes(plan, tiling, tiling.largest());
}

absl::StatusOr<std::unique_ptr<OrderedFold>> OrderedFold::Create(Plan plan) {
  std::unique_ptr<OrderedFold> fold(new OrderedFold(std::move(plan)));
  const TileFolder& folder = fold->folder_;
  const Tiling& tiling = folder.tiling();
  fold->live_patches_ = tiling.LivePatches();
  fold->band_end_ = BandBytes(folder.plan(), tiling, tiling.largest());
  ABSL_ASSIGN_OR_RETURN(fold->band_, Buffer::Allocate(fold->band_end_));
  ABSL_ASSIGN_OR_RETURN(fold->states_,
                        Buffer::Allocate(StateSlots(tiling) * folder.patch_state_bytes()));
  ABSL_ASSIGN_OR_RETURN(fold->results_, AllocateResults(folder.plan()));
  return fold;
}

absl::StatusOr<bool> OrderedFold::Advance(const Source& piece, int64_t start, int64_t end) {
  const Tiling& tiling = folder_.tiling();
  const int64_t tiles = tiling.patches() * tiling.steps();
  for (int64_t bytes = 0; bytes < kTurnBytes;) {
    if (tile_ == tiles) return false;
    const bool in_place = start <= band_start_ && band_end_ <= end && !piece.sequential();
    if (const int64_t next = band_start_ + collected_; !in_place && next < band_end_) {
      const int64_t wanted = std::min({band_end_ - next, end - next, kTurnBytes});
      if (wanted == 0) return false;
      ABSL_ASSIGN_OR_RETURN(const int64_t count, piece.Approach(next - start, wanted));
      if (count == 0) return true;
      ABSL_RETURN_IF_ERROR(piece.Read(next - start, band_.span().subspan(collected_, count)));
      collected_ += count;
      // A few bytes of a sequential source may have cost a whole turn.
      bytes += piece.sequential() ? kTurnBytes : count;
      continue;
    }
    const Tile tile = tiling.InOrder(tile_++);
    ABSL_RETURN_IF_ERROR(in_place ? FoldTile(piece, start, tile)
                                  : FoldTile(MemorySource(band_.span()), band_start_, tile));
    bytes += tile.elements() * SizeOf(plan().input.dtype);
    if (tile_ % tiling.TilesPerBand() == 0 && tile_ < tiles) {
      band_start_ = band_end_;
      band_end_ += BandBytes(plan(), tiling, tiling.InOrder(tile_));
      collected_ = 0;
    }
  }
  return true;
}

absl::Status OrderedFold::FoldTile(const Source& source, int64_t source_start, const Tile& tile) {
  const Tiling& tiling = folder_.tiling();
  const int64_t slot_bytes = folder_.patch_state_bytes();
  // A patch's first part is folded right where the later ones are merged into it.
  std::byte* const merged = states_.data() + tile.patch % live_patches_ * slot_bytes;
  const bool first_part = tile.step < tiling.steps_per_part();
  std::byte* const states = first_part ? merged : merged + live_patches_ * slot_bytes;
  ABSL_RETURN_IF_ERROR(folder_.Fold(source, source_start, tile, states, results_));
  const bool last = tile.step + 1 == tiling.steps();
  if (!first_part && (last || (tile.step + 1) % tiling.steps_per_part() == 0)) {
    folder_.Merge(tile, states, merged);
  }
  return last ? folder_.Finish(tile, merged, results_) : absl::OkStatus();
}

}  // namespace sumac::cpu
