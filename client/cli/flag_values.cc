#include "client/cli/flag_values.h"

#include <algorithm>
#include <cmath>
#include <optional>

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
    const bool name = !item.empty() && (absl::ascii_isalpha(item[0]) || item[0] == '_' ||
                                        !absl::ascii_isascii(item[0]));
    if (!name && !ParseInteger(item).ok()) return ParseAxes(text).status();
    words.emplace_back(item);
  }
  return words;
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
