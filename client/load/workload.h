// The requests of one kind, serialized once, and the answers that they must get.

#ifndef SUMAC_CLIENT_LOAD_WORKLOAD_H_
#define SUMAC_CLIENT_LOAD_WORKLOAD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/load/options.h"
#include "core/reference/reference.h"
#include "core/tensor/slice.h"

namespace grpc {
class ByteBuffer;
}

namespace sumac::v1 {
class ReduceResponse;
}

namespace sumac::load {

// What the servers under test allow.
struct Surroundings {
  int64_t max_message_bytes = INT32_MAX;
  // In shared mode, the folder that they all share with us.
  std::string shared_folder;
};

// Its inputs are numbered from 0. Thread-safe.
class Workload {
 public:
  // `work` is settled. Fails with ResourceExhausted, naming a remedy, if a message would be too
  // long, or if this machine has too little memory.
  static absl::StatusOr<std::unique_ptr<Workload>> Make(const Work& work,
                                                        const Surroundings& around);
  // For file mode, where there is nothing to make up.
  static std::unique_ptr<Workload> OfFile(const Work& work, reference::Expected expected);
  ~Workload();

  const Work& work() const { return work_; }
  int64_t size() const { return *work_.inputs; }

  // What one RPC sends: one message, or those of a stream. A batch holds `input` and those after
  // it, in a circle. They refer to the tensors' memory, and keep it alive.
  std::span<const grpc::ByteBuffer> Messages(int64_t input) const;
  // In accumulator mode, what goes before those: a first message with a new id.
  grpc::ByteBuffer NewContribution(int64_t input) const;

  // Of a stored input; the first is also the accumulator's. It is unique to this workload.
  const std::string& StoredName(int64_t input) const;
  TensorView View(int64_t input) const;

  // Bytes in all results of one reduction.
  int64_t result_bytes() const { return result_bytes_; }

  // Fails, saying where and how, unless `response` answers `input` within the promised bounds.
  absl::Status Check(int64_t input, const v1::ReduceResponse& response) const;
  // The same for the results of an accumulator that has counted `ids`.
  absl::Status CheckTotal(std::span<const std::string> ids, Outcome outcome) const;

 private:
  struct Input;

  Workload(Work work, int64_t result_bytes);

  void Serialize(int64_t piece_bytes);

  Work work_;
  int64_t result_bytes_;
  std::vector<std::unique_ptr<Input>> inputs_;
  mutable std::atomic<int64_t> contributions_ = 0;
};

// One for each kind of the mix.
using Workloads = std::vector<std::unique_ptr<Workload>>;

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_WORKLOAD_H_
