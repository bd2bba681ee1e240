// Takes the states that a back end made of one block into an accumulator.

#ifndef SUMAC_CORE_STATES_BLOCK_STATES_H_
#define SUMAC_CORE_STATES_BLOCK_STATES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/states/state_format.h"

namespace sumac {

class Accumulator;

// A back end knows only the block as it lies. So its outputs may be in Fortran order, and its args
// count within the block. Here both become the query's.
class BlockStates {
 public:
  // `shape` and `origin` are the block's; the origin is empty if the query has no place.
  BlockStates(std::shared_ptr<const StateFormat> format, const Shape& shape, const Shape& origin,
              bool fortran_order)
      : format_(std::move(format)), shape_(shape), origin_(origin), fortran_order_(fortran_order) {}

  const std::shared_ptr<const StateFormat>& format() const { return format_; }

  // Adds some more of `states`, the results of a plan that gives states, as one part. Each call is
  // one turn. Gives false once all are added, and fails as Accumulator::BeginPart does.
  absl::StatusOr<bool> AddTo(Accumulator& accumulator, const std::vector<Tensor>& states);

 private:
  // Where the state of `output` is among the block's.
  int64_t FortranPlace(int64_t output) const;
  int64_t IndexInWhole(int64_t index) const;

  std::shared_ptr<const StateFormat> format_;
  Shape shape_;
  Shape origin_;
  bool fortran_order_;
  // The next states to add.
  size_t section_ = 0;
  int64_t done_ = 0;
  std::vector<std::byte> run_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_BLOCK_STATES_H_
