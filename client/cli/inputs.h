// What FILE stands for: a local file, JSON, a file on the server, or a stored tensor.

#ifndef SUMAC_CLIENT_CLI_INPUTS_H_
#define SUMAC_CLIENT_CLI_INPUTS_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/options.h"
#include "client/cpp/client.h"
#include "core/formats/tensor_file.h"
#include "core/query/query.h"

namespace sumac::cli {

// A request, and what it takes to make its results those that the user asked for.
struct PreparedRequest {
  Request request;
  // For a local input.
  Completion completion;
  // Of the results, where --slice has dropped a dimension. Else empty.
  std::vector<Shape> shapes;

  absl::Status Restore(Outcome& outcome) const;
};

class Input {
 public:
  // Reads a local file's headers, or all of a JSON array. The options' `call.warn` gets the file's
  // warnings.
  static absl::StatusOr<Input> Open(Options options);

  // The tensor that the options name, or all if they name none. Specs are of the values that the
  // options ask for, before slicing.
  absl::StatusOr<std::vector<FileEntry>> List(const Client& client) const;

  // The same for the one tensor that the options stand for.
  absl::StatusOr<FileEntry> Find(const Client& client) const;

  // These read no elements, and decode as the options say, whatever `reduction` does.
  //
  // A request without operands, for a tensor that List gives. Unless the reduction needs a
  // sweep, an index of --slice leaves an axis of size 1.
  absl::StatusOr<PreparedRequest> Prepare(const std::string& name, Reduction reduction) const;
  // A request that may be given operands or ask for a state, since its axes are the user's own. A
  // local tensor in Fortran order is transposed for it.
  absl::StatusOr<Request> PrepareInOrder(const std::string& name, Reduction reduction) const;

  // The same two for the tensor and the reduction that the options name, with any --slice. The
  // first gives the second's request if the options have operands, which are still to be added.
  absl::StatusOr<PreparedRequest> Prepare(const Client& client) const;
  absl::StatusOr<Request> PrepareInOrder(const Client& client) const;

  // A part of a tensor that List gives, by default the part that --slice selects.
  absl::StatusOr<Operand> AsOperand(const std::string& name, const Selection& selection) const;
  absl::StatusOr<Operand> AsOperand(const std::string& name) const {
    return AsOperand(name, options_.input.selection);
  }

  bool local() const { return file_ != nullptr; }

  // The sliced and decoded elements of a local input, in row-major order.
  struct Values {
    TensorView view;
    // Finds the missing ones.
    std::optional<Decoding> decoding;
  };
  absl::StatusOr<Values> View() const { return View(name(), options_.input.selection); }
  // The same for any other input.
  absl::StatusOr<ServerElements> OnServer(const Client& client) const;

 private:
  explicit Input(Options options) : options_(std::move(options)) {}

  // The name that the options give the tensor; perhaps empty.
  const std::string& name() const;

  absl::StatusOr<Values> View(const std::string& name, const Selection& selection) const;
  absl::Status CheckIndices(const Client& client) const;
  FileInput Remote(const std::string& name) const;
  void PassOnWarnings(const TensorFile& file) const;
  absl::StatusOr<Joined> FindLocal(const std::string& name) const;
  FileEntry AsAsked(FileEntry entry) const;
  absl::StatusOr<std::vector<FileEntry>> ListAll(const Client& client) const;

  Options options_;
  // Null if the server has the tensors.
  std::unique_ptr<TensorFile> file_;
};

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_INPUTS_H_
