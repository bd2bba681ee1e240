// Folds an input that comes front to back, in memory that follows the results and not the input.

#ifndef SUMAC_CORE_CPU_ORDERED_FOLD_H_
#define SUMAC_CORE_CPU_ORDERED_FOLD_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/cpu/tile_folder.h"

namespace sumac::cpu {

// Gives the same bits as ParallelFold. Not thread-safe.
class OrderedFold {
 public:
  static absl::StatusOr<std::unique_ptr<OrderedFold>> Create(Plan plan);
  // What Create allocates.
  static int64_t MemoryNeeded(const Plan& plan);

  const Plan& plan() const { return folder_.plan(); }

  // Takes about kTurnBytes more of `piece`, which holds the input's bytes [start, end) and follows
  // the piece before it. Returns false once it is used up. The last piece, which for an input
  // without elements is an empty one, completes the results.
  absl::StatusOr<bool> Advance(const Source& piece, int64_t start, int64_t end);

  // The share of the input that has been folded.
  double progress() const {
    return static_cast<double>(band_start_) /
           static_cast<double>(std::max<int64_t>(plan().input.bytes(), 1));
  }

  std::vector<Tensor> TakeResults() { return std::move(results_); }

 private:
  explicit OrderedFold(Plan plan) : folder_(std::move(plan)) {}

  absl::Status FoldTile(const Source& source, int64_t source_start, const Tile& tile);

  TileFolder folder_;
  int64_t live_patches_ = 1;
  // For each live patch, those of its parts so far; then, where patches have several parts, those
  // of its current one.
  Buffer states_;
  std::vector<Tensor> results_;
  // The next tile, and the bytes of the input that its band covers.
  int64_t tile_ = 0;
  int64_t band_start_ = 0;
  int64_t band_end_ = 0;
  // Collects a band that does not come in one piece.
  Buffer band_;
  int64_t collected_ = 0;
};

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_ORDERED_FOLD_H_
