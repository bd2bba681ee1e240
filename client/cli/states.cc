#include "client/cli/states.h"

#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/inputs.h"
#include "client/cli/operands.h"
#include "client/cli/progress_bar.h"
#include "client/cli/saving.h"
#include "core/storage/file.h"
#include "core/storage/output_file.h"

namespace sumac::cli {
namespace {

absl::StatusOr<std::vector<StateView>> OpenStates(const Options& options) {
  std::vector<StateView> states;
  for (const std::string& path : options.state_files) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, File::Open(path));
    states.emplace_back(file, file->size());
  }
  return states;
}

// The server knows a state only by its number, as in "state 2 is damaged".
absl::Status WithFileName(const absl::Status& status, const Options& options) {
  std::string_view rest = status.message();
  size_t index = 0;
  if (!absl::ConsumePrefix(&rest, "state ") ||
      !absl::SimpleAtoi(rest.substr(0, rest.find(' ')), &index) ||
      index >= options.state_files.size()) {
    return status;
  }
  return {status.code(), absl::StrCat(options.state_files[index], ": ", status.message())};
}

}  // namespace

absl::Status CheckStateOut(const std::string& out) {
  if (out == "-") return absl::InvalidArgumentError("--out is -, but a state is saved to a file");
  return CheckOutput("--out", out, "a state of Sumac's", {".state"});
}

absl::Status SaveState(const Buffer& state, const std::string& path, Output& output) {
  ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  ABSL_RETURN_IF_ERROR(
      file.Write({reinterpret_cast<const char*>(state.data()), state.span().size()}));
  ABSL_RETURN_IF_ERROR(OutputFile::Commit({&file, 1}));
  output.SavedState(path, state.size());
  return absl::OkStatus();
}

absl::Status Partial(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckStateOut(options.out));
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  PartialOptions partial;
  if (options.origin && options.whole_shape)
    partial.place = {*options.origin, *options.whole_shape};
  ABSL_ASSIGN_OR_RETURN(Request request, input.PrepareInOrder(client));
  ABSL_RETURN_IF_ERROR(AddOperands(client, input, options, request));
  ABSL_ASSIGN_OR_RETURN(const Buffer state,
                        client.Partial(request, partial, ProgressBar().Follow(options.call)));
  return SaveState(state, options.out, output);
}

absl::Status Merge(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckStateOut(options.out));
  ABSL_ASSIGN_OR_RETURN(const std::vector<StateView> states, OpenStates(options));
  const absl::StatusOr<Buffer> state = client.Merge(states, ProgressBar().Follow(options.call));
  return state.ok() ? SaveState(*state, options.out, output)
                    : WithFileName(state.status(), options);
}

absl::Status Finish(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckOut(options.out, {}));
  ABSL_ASSIGN_OR_RETURN(const std::vector<StateView> states, OpenStates(options));
  absl::StatusOr<Finished> finished = client.Finish(states, ProgressBar().Follow(options.call));
  if (!finished.ok()) return WithFileName(finished.status(), options);
  ABSL_RETURN_IF_ERROR(CheckOut(options.out, finished->ops));
  return SaveAndShow(options.out, finished->ops, std::move(finished->outcome.results), output);
}

}  // namespace sumac::cli
