// The reduction that an accumulator asks of each tensor that is contributed.

#ifndef SUMAC_SERVER_STORE_QUESTION_H_
#define SUMAC_SERVER_STORE_QUESTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/query/query.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// Thread-safe.
class Question {
 public:
  // Fails with InvalidArgument for what no contribution could answer.
  static absl::StatusOr<Question> Of(const v1::ReduceRequest& request);

  const v1::ReduceRequest& request() const { return request_; }
  const Reduction& reduction() const { return query_.reduction; }
  Device device() const { return device_; }
  // What it takes of the store.
  int64_t bytes() const { return bytes_; }

  // Fails with InvalidArgument.
  absl::Status CheckWeight(double weight) const;

  // Whether a RunningTotal can take the elements of such a tensor as they are.
  bool SumsElementsOf(const TensorSpec& spec, bool decoded) const;
  // Whether weights would leave its results as they are, so that a first contribution without one
  // need not rule them out.
  bool CanWeigh(const Block& input) const;
  // For the state of one tensor. A state that has no `weight` merges only with its like.
  Query For(const Block& input, std::optional<double> weight) const;

 private:
  absl::Status AddOperand(Role role, const v1::Operand& operand);

  v1::ReduceRequest request_;
  Query query_;
  Device device_ = Device::kAny;
  int64_t bytes_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_QUESTION_H_
