// Takes a ReduceRequest to its results: resolve, admit, run, count. Every method that reduces uses
// it.

#ifndef SUMAC_SERVER_HANDLERS_JOB_RUNNER_H_
#define SUMAC_SERVER_HANDLERS_JOB_RUNNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "core/query/query.h"
#include "server/handlers/file_access.h"
#include "server/shared/shared_output.h"
#include "server/transport/call.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// A member of its call, used only in that call's steps, for one request at a time.
class JobRunner {
 public:
  // A step of the call, perhaps run before the method that led to it returns. By then the job's
  // memory is back in the budget, but for what its reply takes.
  using Finished = absl::AnyInvocable<absl::Status(absl::StatusOr<Outcome>)>;

  // A call's only job is what its log line describes, and its response has the call's phases.
  enum Jobs : uint8_t { kOne, kSeveral };
  JobRunner(Call& call, Finished finished, Jobs jobs = kOne)
      : call_(call), finished_(std::move(finished)), alone_(jobs == kOne) {}

  // For a request that has passed CheckKnownFields, and stays until it is finished. Its results
  // must fit in `reply_room` bytes of one message; with none, they go back in pieces.
  absl::Status Run(const v1::ReduceRequest& request, std::optional<int64_t> reply_room);

  // The same for a request that differs from the latest only in these sent elements, of which it
  // has as many bytes. That one must have been run, and `can_repeat()`.
  absl::Status Repeat(absl::Cord elements);
  bool can_repeat(int64_t reply_room) const {
    return repeatable_ && job_.reply_bytes <= reply_room;
  }

  // The same for an input that is at hand, and results that the handler keeps.
  absl::Status Run(const Block& input, Query query, Device device);

  // The same for the elements themselves, which go back in pieces. `check`, if set, is shown their
  // spec before any is read, and may refuse it.
  using SpecCheck = absl::AnyInvocable<absl::Status(const TensorSpec&)>;
  absl::Status RunCopy(const v1::GetTensorRequest& request, SpecCheck check = nullptr);
  absl::Status RunCopy(const v1::Tensor& tensor, SpecCheck check = nullptr);
  // After that: what finds the missing ones among them.
  const std::optional<Decoding>& decoding() const { return job_.decoding; }

  // Before Run or OpenStream: the operands whose elements came after the request.
  void SetSentOperands(Operands<Block> operands) { sent_operands_ = std::move(operands); }

  // As Run, for a request whose elements are still to come. Runs `opened` once it is
  // admitted. Push to `stream()`, and at last call CloseStream.
  absl::Status OpenStream(const v1::ReduceRequest& request, const TensorSpec& input,
                          absl::AnyInvocable<absl::Status()> opened);
  Stream& stream() { return *stream_; }
  void CloseStream();

  // Lets go of the latest file, which the next request could else use again.
  void CloseFile() { files_.Close(); }

  // Makes the reply to the latest request: whole, or without the results' elements.
  void FillResponse(Outcome outcome, v1::ReduceResponse& response) const;
  void FillResponseHead(const Outcome& outcome, v1::ReduceResponse& response) const;
  // Whether its results are in the request's `output`.
  bool used_output() const { return job_.output.has_value(); }
  // The most that this reply takes.
  int64_t reply_bytes() const { return job_.reply_bytes; }
  // Of its input, once it is running; else 0.
  int64_t running_bytes() const { return running_bytes_; }

 private:
  struct Asked {
    Block input;
    Query query;
  };

  struct Job {
    ResolvedQuery query;
    // Set while `query` only finds the highest label, which this needs.
    std::unique_ptr<Asked> waiting;
    std::optional<int64_t> reply_room;
    // The request's shared memory for results, and that again if they fit there.
    const v1::SharedBytes* offered = nullptr;
    std::optional<SharedOutput> output;
    // Then it counts the elements of each label before it gathers them, and so needs a copy.
    bool ranks_groups = false;
    Device device = Device::kAny;
    std::vector<std::string> warnings;
    bool copy = false;
    std::optional<Decoding> decoding;
    bool value_lists = false;
    std::optional<Op> only_op;
    int64_t input_bytes = 0;
    int64_t reply_bytes = 0;
    // To reserve, and of that to keep for the reply.
    int64_t memory = 0;
    int64_t reply_memory = 0;
  };

  // These set `job_`, and block if a tensor is in a file.
  absl::Status Prepare(const v1::ReduceRequest& request, std::optional<int64_t> reply_room);
  absl::Status PrepareCopy(const v1::GetTensorRequest& request);
  absl::Status PrepareCopy(const v1::Tensor& tensor);
  absl::StatusOr<Block> SentInput(const v1::Tensor& tensor);
  template <typename Request>
  absl::StatusOr<Block> InputOnServer(const Request& request, bool in_place = true);
  absl::StatusOr<OperandQuery> OperandOf(const v1::Operand& operand, Role role, bool in_place);
  absl::Status PrepareGrouped(const Outcome& highest_label);
  absl::Status FindOutput();
  absl::Status SizeJob(std::optional<int64_t> reply_room);

  absl::Status Admit(absl::Status prepared);
  absl::Status Refuse(absl::Status why);
  // Once the job's memory is reserved.
  absl::Status Start();
  Done WhenDone();
  absl::Status FillOutput(Outcome outcome);
  absl::Status Finish(absl::StatusOr<Outcome> outcome);

  Call& call_;
  Finished finished_;
  const bool alone_;
  FileAccess files_{call_};
  Job job_;
  // In a batch, the latest job's, if it was no more than that on a sent input.
  std::optional<Plan> repeatable_;
  SpecCheck check_;
  Operands<Block> sent_operands_;
  // For an input that is still to come.
  std::optional<TensorSpec> streamed_;
  absl::AnyInvocable<absl::Status()> opened_;
  int64_t running_bytes_ = 0;
  double waited_seconds_ = 0;
  std::unique_ptr<Stream> stream_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_JOB_RUNNER_H_
