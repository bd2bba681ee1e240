// What the commands print. One implementation is for people, and one for programs.

#ifndef SUMAC_CLIENT_CLI_OUTPUT_H_
#define SUMAC_CLIENT_CLI_OUTPUT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>

#include "client/cli/stats_table.h"
#include "client/cpp/types.h"

namespace sumac::cli {

struct OpResult {
  Op op;
  Tensor tensor;
  // Where it was saved, or empty.
  std::string path;
};

// What stands for a missing integer, if any may be missing. A missing float is a NaN.
inline std::optional<Number> MissingCode(const Elements& elements) {
  if (IsFloat(elements.tensor.spec.dtype) || !elements.decoding ||
      elements.decoding->missing.empty())
    return std::nullopt;
  return elements.decoding->missing.front();
}

class Output {
 public:
  virtual ~Output() = default;

  virtual void Results(std::span<const OpResult> results) = 0;
  virtual void SavedState(const std::string& path, int64_t bytes) = 0;
  virtual void Stats(const StatsTable& table, std::span<const std::string> warnings) = 0;
  // People see the attributes only if `attributes` is set.
  virtual void Describe(std::span<const FileEntry> tensors, bool attributes) = 0;
  // `path` is where they were saved, or empty.
  virtual void Fetched(const Elements& elements, const std::string& path) = 0;
  virtual void Stored(const StoredInfo& tensor) = 0;
  virtual void List(std::span<const StoredInfo> tensors,
                    std::span<const AccumulatorInfo> accumulators) = 0;
  virtual void Made(const AccumulatorInfo& accumulator) = 0;
  virtual void Added(const std::string& accumulator, bool counted) = 0;
  // `path` is where they were all saved, or empty.
  virtual void Totals(Accumulated all, const std::string& path) = 0;
  virtual void Deleted(std::span<const std::string> names) = 0;
  virtual void Info(const ServerInfo& info) = 0;
  virtual void Health(bool serving) = 0;
};

// `out` must outlive the result.
std::unique_ptr<Output> MakeTextOutput(std::ostream& out);
std::unique_ptr<Output> MakeJsonOutput(std::ostream& out);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_OUTPUT_H_
