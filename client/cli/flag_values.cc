#include "client/cli/flag_values.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace sumac::cli {
namespace {

absl::Status FormError(std::string_view text, std::string_view form) {
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", form));
}

// Takes "a, b", and also "[a, b]" and "(a,)" as pasted from Python.
std::vector<std::string_view> SplitList(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = text.substr(1, text.size() - 2);
    if (text.ends_with(',')) text.remove_suffix(1);
  }
  std::vector<std::string_view> items = absl::StrSplit(text, ',');
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

absl::StatusOr<std::optional<int64_t>> ParseBound(std::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty()) return std::nullopt;
  return ParseInteger(text);
}

absl::StatusOr<Slice> ParseSlice(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, ':');
  if (parts.size() < 2 || parts.size() > 3) {
    return FormError(text, "an index or START:STOP[:STEP]; write : for all");
  }
  Slice slice;
  ABSL_ASSIGN_OR_RETURN(slice.start, ParseBound(parts[0]));
  ABSL_ASSIGN_OR_RETURN(slice.stop, ParseBound(parts[1]));
  if (parts.size() == 3) {
    ABSL_ASSIGN_OR_RETURN(slice.step, ParseBound(parts[2]));
  }
  return slice;
}

bool IsAxisWord(std::string_view word) {
  const bool name = !word.empty() && (absl::ascii_isalpha(word[0]) || word[0] == '_' ||
                                      !absl::ascii_isascii(word[0]));
  return name || ParseInteger(word).ok();
}

absl::StatusOr<std::vector<double>> ParseEvenBins(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, ':');
  if (parts.size() != 3) return FormError(text, "LOW:HIGH:COUNT, such as 0:8:64");
  ABSL_ASSIGN_OR_RETURN(const double low, ParseNumber(parts[0]));
  ABSL_ASSIGN_OR_RETURN(const double high, ParseNumber(parts[1]));
  ABSL_ASSIGN_OR_RETURN(const int64_t count, ParseInteger(parts[2]));
  if (low >= high) return FormError(text, "LOW:HIGH:COUNT with LOW below HIGH");
  if (count < 1 || count > kMaxBins) {
    return FormError(text, absl::StrCat("LOW:HIGH:COUNT with a COUNT from 1 to ", kMaxBins));
  }
  return EvenEdges(low, high, count);
}

}  // namespace

absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text) {
  std::vector<Op> ops;
  for (const std::string_view name : SplitList(text)) {
    ABSL_ASSIGN_OR_RETURN(const Op op, ParseOp(absl::AsciiStrToLower(name)));
    if (std::ranges::find(ops, op) == ops.end()) ops.push_back(op);
  }
  return ops;
}

absl::StatusOr<std::vector<int64_t>> ParseAxes(std::string_view text) {
  std::vector<int64_t> axes;
  for (const std::string_view item : SplitList(text)) {
    if (!absl::SimpleAtoi(item, &axes.emplace_back())) {
      return FormError(text, "a list of axes, such as 0,-1; leave the flag out to reduce all");
    }
  }
  return axes;
}

absl::StatusOr<std::vector<std::string>> ParseAxisWords(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view item : SplitList(text)) {
    if (!IsAxisWord(item)) return ParseAxes(text).status();
    words.emplace_back(item);
  }
  return words;
}

absl::StatusOr<std::vector<WindowWords>> ParseWindows(std::string_view text) {
  std::vector<WindowWords> windows;
  for (const std::string_view item : SplitList(text)) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    WindowWords window = {std::string(absl::StripAsciiWhitespace(parts.first))};
    if (!IsAxisWord(window.axis) || !absl::SimpleAtoi(parts.second, &window.size) ||
        window.size < 1) {
      return FormError(item, "AXIS=SIZE with a size of 1 or more, such as lat=4 or 1=128");
    }
    windows.push_back(std::move(window));
  }
  return windows;
}

absl::StatusOr<std::vector<double>> ParseQuantiles(std::string_view text) {
  std::vector<double> shares;
  for (const std::string_view item : SplitList(text)) {
    const absl::StatusOr<double> share = ParseShare(item);
    if (!share.ok() || *share < 0 || *share > 1) {
      return FormError(item, "a share from 0 to 1, such as 0.95 or 95%");
    }
    shares.push_back(*share);
  }
  return shares;
}

absl::StatusOr<std::vector<double>> ParseBins(std::string_view text) {
  if (text.find(':') != std::string_view::npos) return ParseEvenBins(text);
  std::vector<double> edges;
  for (const std::string_view item : SplitList(text)) {
    double edge = 0;
    if (!absl::SimpleAtod(item, &edge) || std::isnan(edge)) return FormError(item, "a number");
    edges.push_back(edge);
  }
  if (edges.size() >= 2 && std::ranges::is_sorted(edges)) return edges;
  return FormError(text, "LOW:HIGH:COUNT, nor two or more edges that do not decrease");
}

std::vector<double> EvenEdges(double low, double high, int64_t bins) {
  const auto count = static_cast<double>(bins);
  const double step = (high - low) / count;
  std::vector<double> edges(bins + 1, high);
  for (int64_t i = 0; i < bins; ++i) {
    const auto at = static_cast<double>(i);
    // The step may have overflowed, or underflowed.
    edges[i] =
        std::isnormal(step) ? std::min(at * step + low, high) : std::lerp(low, high, at / count);
  }
  return edges;
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  const auto sizes = text == "[]" || text == "()" ? std::vector<int64_t>() : ParseAxes(text);
  if (!sizes.ok() || std::ranges::any_of(*sizes, [](int64_t size) { return size < 0; })) {
    return FormError(text, "a list of sizes, such as 1024,3");
  }
  return Shape(sizes->begin(), sizes->end());
}

absl::StatusOr<Selection> ParseSelection(std::string_view text) {
  Selection selection;
  for (const std::string_view item : SplitList(text)) {
    if (int64_t index = 0; absl::SimpleAtoi(item, &index)) {
      selection.entries.emplace_back(index);
    } else {
      ABSL_ASSIGN_OR_RETURN(selection.entries.emplace_back(), ParseSlice(item));
    }
  }
  return selection;
}

absl::StatusOr<Quantization> ParseQuantization(std::string_view text) {
  const std::vector<std::string_view> parts = SplitList(text);
  Quantization quantization;
  if (parts.size() > 2 || !absl::SimpleAtod(parts[0], &quantization.scale) ||
      (parts.size() == 2 && !absl::SimpleAtoi(parts[1], &quantization.zero_point))) {
    return FormError(text, "SCALE[,ZERO_POINT], such as 0.05,-3");
  }
  return quantization;
}

absl::StatusOr<Device> ParseDevice(std::string_view text) {
  for (const Device device : {Device::kAny, Device::kCpu, Device::kCuda}) {
    if (absl::AsciiStrToLower(text) == DeviceName(device)) return device;
  }
  return FormError(text, "a device; use cpu, cuda or any");
}

absl::StatusOr<int64_t> ParseInteger(std::string_view text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) return FormError(text, "a 64-bit integer");
  return value;
}

absl::StatusOr<Number> ParseCode(std::string_view text) {
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  if (uint64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  if (double value = 0; absl::SimpleAtod(text, &value)) return value;
  return FormError(text, "a number");
}

absl::StatusOr<std::vector<Number>> ParseCodes(std::string_view text) {
  std::vector<Number> codes;
  for (const std::string_view item : SplitList(text)) {
    ABSL_ASSIGN_OR_RETURN(codes.emplace_back(), ParseCode(item));
  }
  return codes;
}

absl::StatusOr<double> ParseNumber(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !std::isfinite(value)) return FormError(text, "a number");
  return value;
}

absl::StatusOr<double> ParseShare(std::string_view text) {
  const absl::StatusOr<double> value = ParseNumber(absl::StripSuffix(text, "%"));
  if (!value.ok()) return FormError(text, "a share, such as 0.01 or 1%");
  return text.ends_with('%') ? *value / 100 : *value;
}

absl::StatusOr<std::chrono::duration<double>> ParseSeconds(std::string_view text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds)) {
    absl::Duration duration;
    seconds = absl::ParseDuration(text, &duration) ? absl::ToDoubleSeconds(duration) : -1;
  }
  if (!std::isfinite(seconds) || seconds < 0) {
    return FormError(text, "a length of time, such as 90, 1.5s, 10m or 2h");
  }
  return std::chrono::duration<double>(seconds);
}

}  // namespace sumac::cli
