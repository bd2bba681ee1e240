// The C++ client of a Sumac server.
//
//   sumac::Client client({.target = "127.0.0.1:50051"});
//   std::vector<float> x = {1, 2, 3, 4};
//   ABSL_ASSIGN_OR_RETURN(sumac::TensorView input, sumac::ViewOf(x, {2, 2}));
//   ABSL_ASSIGN_OR_RETURN(sumac::Outcome outcome,
//       client.Reduce({.input = input, .reduction = {.ops = {sumac::Op::kSum}, .axes = {0}}}));
//   ABSL_ASSIGN_OR_RETURN(std::span<const float> sums,
//       sumac::ElementsOf<float>(outcome.results[0]));

#ifndef SUMAC_CLIENT_CPP_CLIENT_H_
#define SUMAC_CLIENT_CPP_CLIENT_H_

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/types.h"

namespace sumac {

class Connection;

// Thread-safe, and cheap to copy: copies share one connection. Every method blocks until it is
// done. A failure carries the server's code and message; Unavailable means that trying again may
// help.
class Client {
 public:
  // Connects at the first call, and again whenever the connection is lost.
  explicit Client(const ClientOptions& options = {});

  // Takes inputs and gives results of any size: small ones in one message, large ones in a stream.
  // The input's source is read in order, a piece at a time, and its failure is the call's. It is
  // read once, unless it is not sequential and the server has just lost the shared memory.
  absl::StatusOr<Outcome> Reduce(const Request& request, const CallOptions& options = {}) const;

  // Allocates a tensor in shared memory, which the server then reduces where it lies, also in
  // slices. If no memory is shared with the server, or that is full, it is an ordinary one.
  absl::StatusOr<SharedTensor> Empty(const TensorSpec& spec, const CallOptions& options = {}) const;

  // Answers each of any number of requests, in order, with what Reduce would give. Small requests
  // share their RPCs. Fails as a whole only if one of those RPCs does.
  absl::StatusOr<std::vector<absl::StatusOr<Outcome>>> ReduceBatch(
      std::span<const Request> requests, const CallOptions& options = {}) const;

  // As Reduce, but gives the reduction's state: bytes that can be saved, and then merged with the
  // states of other parts, on any server. docs/states.md describes them.
  absl::StatusOr<Buffer> Partial(const Request& request, const PartialOptions& partial = {},
                                 const CallOptions& options = {}) const;

  // Makes one state of one or more of the same query. Fails with InvalidArgument for one that is
  // damaged, newer than the server, or of another query.
  absl::StatusOr<Buffer> Merge(std::span<const StateView> states,
                               const CallOptions& options = {}) const;

  // As Merge, but gives what Reduce would give of all the states' inputs.
  absl::StatusOr<Finished> Finish(std::span<const StateView> states,
                                  const CallOptions& options = {}) const;

  // Stores a tensor of any size on the server, whole or not at all.
  absl::StatusOr<StoredInfo> Put(std::string_view name, const TensorView& tensor,
                                 const PutOptions& put = {}, const CallOptions& options = {}) const;

  // The same for elements that the server reads itself, and stores decoded.
  absl::StatusOr<StoredInfo> PutFromServer(std::string_view name, const ServerElements& elements,
                                           const PutOptions& put = {},
                                           const CallOptions& options = {}) const;

  // Fetches elements, decoded. They must fit in the server's memory.
  absl::StatusOr<Elements> Get(const ServerElements& elements,
                               const CallOptions& options = {}) const;

  // Makes one result that many senders add to. Of `put`, only `overwrite` and `ttl` count.
  absl::StatusOr<AccumulatorInfo> CreateAccumulator(std::string_view name,
                                                    const AccumulatorQuery& query,
                                                    const PutOptions& put = {},
                                                    const CallOptions& options = {}) const;
  // The same from what ExportAccumulator gave.
  absl::StatusOr<AccumulatorInfo> RestoreAccumulator(std::string_view name, const StateView& state,
                                                     const PutOptions& put = {},
                                                     const CallOptions& options = {}) const;
  absl::StatusOr<AccumulatorInfo> OpenAccumulator(std::string_view name,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<AccumulatorInfo>> ListAccumulators(
      const CallOptions& options = {}) const;

  // Adds it whole or not at all. Gives false if this caller's id has been counted before.
  absl::StatusOr<bool> Contribute(const StoredInput& accumulator, const Contribution& contribution,
                                  const CallOptions& options = {}) const;
  // Fails with FailedPrecondition before the first contribution.
  absl::StatusOr<Accumulated> ReadAccumulator(const StoredInput& accumulator,
                                              const CallOptions& options = {}) const;
  absl::StatusOr<Buffer> ExportAccumulator(const StoredInput& accumulator,
                                           const CallOptions& options = {}) const;

  // Fails with NotFound if no stored tensor or accumulator has that name.
  absl::Status Delete(std::string_view name, const CallOptions& options = {}) const;

  // Deletes only that version, and fails with FailedPrecondition if the name holds another.
  absl::Status DeleteVersion(const StoredInput& tensor, const CallOptions& options = {}) const;

  // All stored tensors, in the order of their names.
  absl::StatusOr<std::vector<StoredInfo>> List(const CallOptions& options = {}) const;

  // The tensors of a file, or of a model's folder, under the server's data root or a mount.
  absl::StatusOr<std::vector<FileEntry>> DescribeFile(std::string_view path,
                                                      const CallOptions& options = {}) const;

  // One tensor, which may be of several files. Fails as its reduction would.
  absl::StatusOr<FileEntry> DescribeTensor(const FileInput& tensor,
                                           const CallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options = {}) const;

  // The standard gRPC health check. False while the server is shutting down.
  absl::StatusOr<bool> IsServing(const CallOptions& options = {}) const;

 private:
  friend class Connection;

  std::shared_ptr<Connection> connection_;
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_CLIENT_H_
