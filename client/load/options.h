// What the user asked of `sumac load`.

#ifndef SUMAC_CLIENT_LOAD_OPTIONS_H_
#define SUMAC_CLIENT_LOAD_OPTIONS_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/plan/reduction.h"

namespace sumac::load {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::duration Ticks(Seconds seconds) {
  return std::chrono::duration_cast<Clock::duration>(seconds);
}

// How a tensor reaches the server.
enum class Mode : uint8_t { kUnary, kStream, kBatch, kStored, kShared, kFile, kAccumulator };
inline constexpr std::array<std::string_view, 7> kModeNames = {
    "unary", "stream", "batch", "stored", "shared", "file", "accumulator"};

// How the requests of an open loop are spaced.
enum class Arrivals : uint8_t { kEven, kPoisson };
inline constexpr std::array<std::string_view, 2> kArrivalsNames = {"even", "poisson"};

// Requests a second. One process comes nowhere near it.
inline constexpr double kHighestRate = 1e6;

// docs/load-testing.md gives the meaning of each field. Settle fills in those marked "settled".

// One kind of request.
struct Work {
  // In file mode it is the file's, once the test has begun.
  TensorSpec input = {.dtype = DType::kFloat32, .shape = {1024, 1024}};
  Reduction reduction = {.ops = {Op::kSum}};
  Device device = Device::kAny;
  Mode mode = Mode::kUnary;
  // Settled: 1 outside batch mode.
  std::optional<int64_t> batch_size;
  // Settled.
  std::optional<int64_t> inputs;
  std::string file;
  std::string name;
  // Against the others of a mix.
  double share = 1;
};

struct Options {
  // What the flags say, and what is sent: that, or the kinds in the file. Settled.
  Work work;
  std::string mix_file;
  std::vector<Work> mix;

  // Once settled, exactly one of the two is set.
  std::optional<int64_t> concurrency;
  std::optional<double> rate;
  Arrivals arrivals = Arrivals::kEven;
  // A waiting call takes some 20 KiB, whatever the size of its tensor.
  int64_t max_in_flight = 4096;
  // To each replica. Settled.
  std::optional<int64_t> connections;
  Seconds duration{10};
  Seconds warmup{0};
  // Settled.
  std::optional<Seconds> timeout;

  std::optional<Seconds> max_p99;
  std::optional<double> max_error_rate;
  bool sweep = false;
  double max_rate = kHighestRate;

  std::string report;
  // As it was typed, for the report.
  std::string command;
};

// Checks the options and fills in the defaults that depend on others. Fails with InvalidArgument,
// naming the flag.
absl::Status Settle(Work& work);
absl::Status Settle(Options& options);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_OPTIONS_H_
