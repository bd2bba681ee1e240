// What the user asked of the command line, checked and typed.

#ifndef SUMAC_CLIENT_CLI_OPTIONS_H_
#define SUMAC_CLIENT_CLI_OPTIONS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/selection.h"
#include "client/cpp/types.h"
#include "client/load/options.h"
#include "core/formats/joined.h"
#include "core/plan/operands.h"

namespace sumac::cli {

enum class Command : uint8_t {
  kReduce,
  kPartial,
  kMerge,
  kFinish,
  kStats,
  kDescribe,
  kGet,
  kPut,
  kAccumulator,
  kAdd,
  kResult,
  kExport,
  kList,
  kDelete,
  kInfo,
  kHealth,
  kLoad
};

enum ExitStatus : uint8_t {
  kSuccess = 0,
  kFailure = 1,
  kBadUsage = 2,
  // From `stats`. The first wins if both hold.
  kNonFinite = 3,
  // A tensor was skipped, or there was a warning of unread data.
  kSkipped = 4,
  // From `load`, as a shell says it of Ctrl-C.
  kInterrupted = 130,
};

struct InputOptions {
  // A local path, "-" for standard input, or what `remote` or `stored` make of it.
  std::string file;
  // The files that are joined to it.
  std::vector<std::string> more_files;
  JoinOptions join;
  bool remote = false;
  bool stored = false;
  // Of a tensor in the file.
  std::string name;
  // The flag that gives it, for messages.
  std::string name_flag = "--name";
  // Of a stored tensor, also for `delete`.
  std::string version;
  // For JSON.
  std::optional<DType> dtype;
  // For a local tensor.
  std::optional<Quantization> quantization;
  Selection selection;

  bool joined() const { return !more_files.empty() || join.stack; }
};

enum class Location : uint8_t { kLocal, kRemote, kStored };

// A second input, such as that of --weights, --weights-name and --weights-from.
struct OperandOptions {
  // Such as "--weights".
  std::string flag;
  std::string file;
  std::string name;
  // By default where the first input is.
  std::optional<Location> from;

  bool given() const { return !file.empty(); }
  // As an input of its own, which shares nothing with the first but its location.
  InputOptions Beside(const InputOptions& input) const;
};

// A window whose axis may be a name.
struct WindowWords {
  std::string axis;
  int64_t size = 1;
};

struct StatsOptions {
  // Patterns, of which a name must match one.
  std::vector<std::string> match;
  std::string sort;
  bool reverse = false;
  bool histogram = false;
  OperandOptions against;
};

// For the commands that use an accumulator.
struct AccumulatorOptions {
  std::string version;
  std::optional<double> weight;
  std::string id;
};

struct Options {
  Command command = Command::kHealth;
  ClientOptions client;
  CallOptions call;
  bool json = false;

  InputOptions input;
  Reduction reduction;
  // The words of --axes and --windows, which may be names. They become the reduction's.
  std::vector<std::string> axis_words;
  std::vector<WindowWords> window_words;
  // In the order of the roles.
  std::array<OperandOptions, kRoles.size()> operands;
  Device device = Device::kAny;
  std::string out;

  // For `partial`: both or neither.
  std::optional<Shape> origin;
  std::optional<Shape> whole_shape;
  // For `merge`, `finish` and `accumulator`.
  std::vector<std::string> state_files;

  // These two are also an accumulator's.
  std::string put_name;
  PutOptions put;
  AccumulatorOptions accumulator;
  std::vector<std::string> delete_names;

  StatsOptions stats;
  load::Options load;

  bool HasOperands() const;
};

// Fails with InvalidArgument, naming the flag, for flags that do not go together.
absl::Status CheckOptions(const Options& options);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_OPTIONS_H_
