// What the user asked of the command line, checked and typed.

#ifndef SUMAC_CLIENT_CLI_OPTIONS_H_
#define SUMAC_CLIENT_CLI_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/selection.h"
#include "client/cpp/types.h"
#include "client/load/options.h"
#include "core/formats/joined.h"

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
  // Of a stored tensor, also for `delete`.
  std::string version;
  // For JSON.
  std::optional<DType> dtype;
  // For a local tensor.
  std::optional<Quantization> quantization;
  Selection selection;

  bool joined() const { return !more_files.empty() || join.stack; }
};

struct Options {
  Command command = Command::kHealth;
  ClientOptions client;
  CallOptions call;
  bool json = false;

  InputOptions input;
  Reduction reduction;
  // The words of --axes, which may be names. They become the reduction's axes.
  std::vector<std::string> axis_words;
  Device device = Device::kAny;
  std::string out;

  // For `partial`: both or neither.
  std::optional<Shape> origin;
  std::optional<Shape> whole_shape;
  // For `merge` and `finish`.
  std::vector<std::string> state_files;

  std::string put_name;
  PutOptions put;
  std::vector<std::string> delete_names;

  load::Options load;
};

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_OPTIONS_H_
