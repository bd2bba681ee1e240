// Where the bytes of a saved state lie. docs/states.md is the format's specification.
//
//   prefix | query as JSON | checksum | a section for each kind of state | checksum
//   \____________ the head __________/

#ifndef SUMAC_CORE_STATES_STATE_FORMAT_H_
#define SUMAC_CORE_STATES_STATE_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/states/state_query.h"

namespace sumac {

inline constexpr uint32_t kStateFormatVersion = 1;
inline constexpr int64_t kStatePrefixBytes = 24;
inline constexpr int64_t kStateChecksumBytes = 4;
// The most elements behind one output. Within it no count or exponent can overflow.
inline constexpr int64_t kMostReducedInState = int64_t{1} << 50;

class StateFormat {
 public:
  // The states of one of the plan's kinds, in the row-major order of their outputs.
  struct Section {
    StateKind kind;
    // Of the elements, as VisitState takes it.
    DType dtype;
    int64_t state_size;
    // One for each output, except in a sweep's tallies, which may have more.
    int64_t count;
    // Within the saved state. Zeros fill the bytes from its last state up to `end`.
    int64_t start;
    int64_t end;
  };

  explicit StateFormat(StateQuery query);

  const StateQuery& query() const { return query_; }
  const Plan& plan() const { return query_.plan; }
  // As it is saved.
  const std::string& json() const { return json_; }
  const std::vector<Section>& sections() const { return sections_; }
  int64_t size() const { return sections_.back().end + kStateChecksumBytes; }
  // The elements behind one output in the whole tensor, if the query has a place; else no limit.
  int64_t whole_reduced() const { return whole_reduced_; }

  // Writes the bytes before the first section, for `reduced` elements behind each output.
  void WriteHead(int64_t reduced, std::byte* out) const;

 private:
  StateQuery query_;
  std::string json_;
  std::vector<Section> sections_;
  int64_t whole_reduced_ = INT64_MAX;
};

struct StateHead {
  std::string_view json;
  int64_t reduced = 0;
};

// These fail with InvalidArgument, and a message that goes on from the state's name: "is damaged".

// Looks at up to kStatePrefixBytes, to tell a state from other bytes.
absl::Status CheckStateMagic(std::span<const std::byte> start);
// The size of the whole head, from its first kStatePrefixBytes.
absl::StatusOr<int64_t> StateHeadBytes(std::span<const std::byte> prefix);
// The result points into `head`.
absl::StatusOr<StateHead> ReadStateHead(std::span<const std::byte> head);

// Extends the CRC32C `so_far`, which is 0 for no bytes.
uint32_t ExtendChecksum(uint32_t so_far, std::span<const std::byte> bytes);

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_STATE_FORMAT_H_
