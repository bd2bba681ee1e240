// The requests of a load test, serialized once, and the answers that they must get.

#ifndef SUMAC_CLIENT_LOAD_WORKLOAD_H_
#define SUMAC_CLIENT_LOAD_WORKLOAD_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/load/options.h"
#include "core/tensor/slice.h"

namespace grpc {
class ByteBuffer;
}

namespace sumac::v1 {
class ReduceResponse;
}

namespace sumac::load {

// Its inputs are numbered from 0. Thread-safe.
class Workload {
 public:
  // `options` are settled, and no message may be longer than `max_message_bytes`. Fails with
  // ResourceExhausted, naming a remedy, if one must be, or if this machine has too little memory.
  static absl::StatusOr<std::unique_ptr<Workload>> Make(const Options& options,
                                                        int64_t max_message_bytes,
                                                        const std::string& shared_folder);
  ~Workload();

  const Options& options() const { return options_; }
  int64_t size() const { return *options_.inputs; }

  // What one RPC sends: one message, or those of a stream. A batch holds `input` and those after
  // it, in a circle. They refer to the tensors' memory, and keep it alive.
  std::span<const grpc::ByteBuffer> Messages(int64_t input) const;

  // For stored mode. The name is unique to this workload.
  const std::string& StoredName(int64_t input) const;
  TensorView View(int64_t input) const;

  // Bytes in all results of one reduction.
  int64_t result_bytes() const { return result_bytes_; }

  // Fails, saying where and how, unless `response` answers `input` within the promised bounds.
  absl::Status Check(int64_t input, const v1::ReduceResponse& response) const;

 private:
  struct Input;

  Workload(Options options, int64_t result_bytes);

  void Serialize(int64_t piece_bytes);

  Options options_;
  int64_t result_bytes_;
  std::vector<std::unique_ptr<Input>> inputs_;
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_WORKLOAD_H_
