// Merges saved states as their bytes arrive. It holds one state, however many there are.
//
//   for each state:  while (!bytes.empty()) merger.Take(bytes);  merger.EndState();
//   while (merger.accumulator().Finish().value()) {}

#ifndef SUMAC_CORE_STATES_STATE_MERGER_H_
#define SUMAC_CORE_STATES_STATE_MERGER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "core/states/accumulator.h"

namespace sumac {

// Not thread-safe. A state that is damaged, newer or of another query is InvalidArgument, with its
// number in the message. After a failure the merger may only be destroyed.
class StateMerger {
 public:
  // The most that it allocates beside its accumulator, once it knows the format.
  int64_t own_bytes() const { return (256 << 10) + 4 * std::ssize(format_->json()); }

  // Takes bytes of the current state off the front of `bytes`, as many as suit one turn. The turn
  // that learns the format stops there, so that the accumulator's memory can be reserved.
  absl::Status Take(absl::Cord& bytes);
  // Fails unless the current state is complete. Further bytes are those of the next.
  absl::Status EndState();

  // Null until the first state's head has been read.
  const StateFormat* format() const { return format_.get(); }
  // Once a state has ended.
  Accumulator& accumulator() { return *accumulator_; }

 private:
  // What `run_` is being filled with.
  enum class Field : uint8_t { kPrefix, kHead, kStates, kPadding, kChecksum, kNothing };

  absl::Status UseRun();
  absl::Status UseHead();
  absl::Status UseStates();
  void Expect(Field field, int64_t bytes);
  // Goes on to the next states, their section's padding, or the checksum.
  void ExpectBody();
  absl::Status Named(const absl::Status& fault) const;

  std::shared_ptr<const StateFormat> format_;
  std::optional<Accumulator> accumulator_;
  int64_t ended_states_ = 0;

  // Of the current state.
  int64_t taken_ = 0;
  uint32_t checksum_ = 0;
  int64_t reduced_ = 0;
  bool begun_ = false;
  size_t section_ = 0;
  int64_t output_ = 0;
  Field field_ = Field::kPrefix;
  std::vector<std::byte> run_ = std::vector<std::byte>(kStatePrefixBytes);
  size_t filled_ = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_STATE_MERGER_H_
