// What the user asked of `sumac load`.

#ifndef SUMAC_CLIENT_LOAD_OPTIONS_H_
#define SUMAC_CLIENT_LOAD_OPTIONS_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/plan/reduction.h"

namespace sumac::load {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::duration Ticks(Seconds seconds) {
  return std::chrono::duration_cast<Clock::duration>(seconds);
}

// How a tensor reaches the server.
enum class Mode : uint8_t { kUnary, kStream, kBatch, kStored, kShared };
inline constexpr std::array<std::string_view, 5> kModeNames = {"unary", "stream", "batch", "stored",
                                                               "shared"};

// How the requests of an open loop are spaced.
enum class Arrivals : uint8_t { kEven, kPoisson };
inline constexpr std::array<std::string_view, 2> kArrivalsNames = {"even", "poisson"};

// Requests a second. One process comes nowhere near it.
inline constexpr double kHighestRate = 1e6;

// docs/load-testing.md gives the meaning of each. Settle fills in those marked "settled".
struct Options {
  TensorSpec input = {.dtype = DType::kFloat32, .shape = {1024, 1024}};
  Reduction reduction = {.ops = {Op::kSum}};
  Device device = Device::kAny;
  Mode mode = Mode::kUnary;
  // Settled: 1 outside batch mode.
  std::optional<int64_t> batch_size;
  // Settled.
  std::optional<int64_t> inputs;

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
};

// Checks the options and fills in the defaults that depend on others. Fails with InvalidArgument,
// naming the flag.
absl::Status Settle(Options& options);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_OPTIONS_H_
