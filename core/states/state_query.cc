#include "core/states/state_query.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "nlohmann/json.hpp"

namespace sumac {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostJsonItems = 1024;

// Saved states hold these names, so they never change.
std::string_view StateName(StateKind kind) {
  switch (kind) {
    case StateKind::kSum:
      return "sum";
    case StateKind::kAbsSum:
      return "abs_sum";
    case StateKind::kSquares:
      return "squares";
    case StateKind::kScaledSquares:
      return "scaled_squares";
    case StateKind::kIntegerSum:
      return "integer_sum";
    case StateKind::kComplexSum:
      return "complex_sum";
    case StateKind::kProduct:
      return "product";
    case StateKind::kIntegerProduct:
      return "integer_product";
    case StateKind::kComplexProduct:
      return "complex_product";
    case StateKind::kMin:
      return "min";
    case StateKind::kMax:
      return "max";
    case StateKind::kAbsMax:
      return "abs_max";
    case StateKind::kAny:
      return "any";
    case StateKind::kAll:
      return "all";
    case StateKind::kArgmin:
      return "argmin";
    case StateKind::kArgmax:
      return "argmax";
    case StateKind::kMoments:
      return "moments";
    case StateKind::kLogSumExp:
      return "log_sum_exp";
    case StateKind::kNanCount:
      return "nan_count";
    case StateKind::kNonfiniteCount:
      return "nonfinite_count";
    case StateKind::kZeroCount:
      return "zero_count";
  }
  return "";
}

std::string_view TallyName(const Tally& tally) {
  switch (tally.feed) {
    case Tally::kValues:
    case Tally::kRootWeighted:
      return StateName(tally.kind);
    case Tally::kValuePairs:
      return "value_pair";
    case Tally::kImaginaryPairs:
      return "imaginary_pair";
    case Tally::kMagnitudePairs:
      return "magnitude_pair";
    case Tally::kSquarePairs:
      return "square_pair";
    case Tally::kKept:
      return "kept_count";
    case Tally::kNumbers:
      return "number_count";
    case Tally::kNonfinite:
      return StateName(StateKind::kNonfiniteCount);
    case Tally::kBins:
      return "bins";
    case Tally::kWeightedBins:
      return "weighted_bins";
    case Tally::kSketch:
      return "sketch";
    case Tally::kKeys:
    case Tally::kDigits:
      break;
  }
  return "";
}

absl::Status CheckPlace(const Shape& shape, const Place& place) {
  const auto& [origin, whole] = place;
  bool fits = origin.size() == shape.size() && whole.size() == shape.size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = origin[i] >= 0 && whole[i] >= shape[i] && origin[i] <= whole[i] - shape[i];
  }
  if (fits) {
    ABSL_RETURN_IF_ERROR(CheckSpec({DType::kUint8, whole})).SetPrepend() << "whole_shape: ";
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "a part of shape ", ShapeText(shape), " at origin ", ShapeText(origin),
      " does not lie within whole_shape ", ShapeText(whole), "; give both for every axis"));
}

Json Encode(const std::optional<Quantization>& quantization) {
  return quantization ? Json::array({quantization->scale, quantization->zero_point}) : Json();
}

Json Encode(const Shape& sizes, std::bitset<kMaxRank> nulls) {
  Json list = Json::array();
  for (const int64_t size : sizes) list.push_back(nulls[list.size()] ? Json() : Json(size));
  return list;
}

// JSON has no infinities, and would take twice the room.
Json Encode(const std::vector<double>& numbers) {
  return absl::Base64Escape(
      {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)});
}

void EncodeSweep(const SweepPlan& sweep, Json& json) {
  const Reduction& reduction = sweep.reduction;
  json["windows"] = std::vector<Json>(sweep.axes.size());
  for (const auto [axis, size] : reduction.windows)
    json["windows"][axis < 0 ? axis + sweep.axes.size() : axis] = size;
  json["weights"] = sweep.has.test(kWeights);
  json["minus"] = sweep.has.test(kMinus);
  json["absolute"] = reduction.absolute;
  json["min_count"] = reduction.min_count;
  json["group_count"] = reduction.group_count ? Json(*reduction.group_count) : Json();
  json["q"] = Encode(reduction.q);
  json["relative_error"] = reduction.relative_error ? Json(*reduction.relative_error) : Json();
  json["bins"] = Encode(reduction.bins);
  for (const Tally& tally : sweep.tallies) json["states"].push_back(TallyName(tally));
}

Json Encode(const StateQuery& query) {
  const auto& [plan, axes, reduction, place] = query;
  Json json;
  json["dtype"] = DTypeName(plan.dtype());
  json["quantization"] = Encode(plan.input.quantization);
  json["shape"] = Encode(plan.input.shape, axes);
  json["origin"] = place ? Encode(place->origin, axes) : Json();
  json["whole_shape"] = place ? Encode(place->whole_shape, {}) : Json();
  for (const Op op : reduction.ops) json["ops"].push_back(OpName(op));
  json["keep_dims"] = reduction.keep_dims;
  json["skip_nan"] = plan.skip_nan;
  json["ddof"] = reduction.ddof;
  json["result_dtype"] = reduction.result_dtype ? Json(DTypeName(*reduction.result_dtype)) : Json();
  json["result_quantization"] = Encode(reduction.result_quantization);
  if (reduction.decoding) json["decoded"] = true;
  for (const StateKind kind : plan.states) json["states"].push_back(StateName(kind));
  if (plan.sweep != nullptr) EncodeSweep(*plan.sweep, json);
  return json;
}

// These read a value of the wrong type as an empty one, which then does not encode to what was
// read.

int64_t IntegerOf(const Json& json) { return json.is_number_integer() ? json.get<int64_t>() : 0; }

std::string TextOf(const Json& json) { return json.is_string() ? json.get<std::string>() : ""; }

Shape SizesOf(const Json& json) {
  Shape sizes;
  for (const Json& size : json) sizes.push_back(IntegerOf(size));
  return sizes;
}

std::optional<Quantization> QuantizationOf(const Json& json) {
  if (!json.is_array() || json.size() != 2 || !json[0].is_number()) return std::nullopt;
  return Quantization{json[0].get<double>(), static_cast<int32_t>(IntegerOf(json[1]))};
}

std::vector<double> NumbersOf(const Json& json) {
  std::string bytes;
  if (!absl::Base64Unescape(TextOf(json), &bytes)) return {};
  std::vector<double> numbers(bytes.size() / sizeof(double));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(double));
  return numbers;
}

// Gives operands that make the same tallies as those of the parts.
Operands<OperandSpec> StandIns(DType dtype, bool weights, bool minus, bool groups) {
  Operands<OperandSpec> operands;
  operands[kWhere].emplace().spec.dtype = DType::kBool;
  if (weights) operands[kWeights].emplace().spec.dtype = DType::kFloat64;
  if (minus) operands[kMinus].emplace().spec.dtype = dtype;
  if (groups) operands[kGroups].emplace().spec.dtype = DType::kInt64;
  return operands;
}

Operands<OperandSpec> DecodeSweep(Json& json, DType dtype, Reduction& reduction) {
  for (int64_t axis = 0; const Json& size : json["windows"]) {
    if (!size.is_null()) {
      reduction.windows.push_back({axis, IntegerOf(size)});
      std::erase(reduction.axes, axis);
    }
    ++axis;
  }
  reduction.absolute = json["absolute"] == true;
  reduction.min_count = IntegerOf(json["min_count"]);
  if (!json["group_count"].is_null()) reduction.group_count = IntegerOf(json["group_count"]);
  reduction.q = NumbersOf(json["q"]);
  if (json["relative_error"].is_number())
    reduction.relative_error = json["relative_error"].get<double>();
  reduction.bins = NumbersOf(json["bins"]);
  return StandIns(dtype, json["weights"] == true, json["minus"] == true,
                  reduction.group_count.has_value());
}

absl::StatusOr<StateQuery> Decode(Json& json) {
  TensorSpec part = {.shape = SizesOf(json["shape"]),
                     .quantization = QuantizationOf(json["quantization"])};
  ABSL_ASSIGN_OR_RETURN(part.dtype, ParseDType(TextOf(json["dtype"])));
  Reduction reduction = {.noop_with_empty_axes = true,
                         .keep_dims = json["keep_dims"] == true,
                         .skip_nan = json["skip_nan"] == true,
                         .ddof = IntegerOf(json["ddof"]),
                         .result_quantization = QuantizationOf(json["result_quantization"])};
  if (json.contains("decoded")) reduction.decoding.emplace();
  for (const Json& name : json["ops"]) {
    ABSL_ASSIGN_OR_RETURN(reduction.ops.emplace_back(), ParseOp(TextOf(name)));
  }
  for (int64_t axis = 0; const Json& size : json["shape"]) {
    if (size.is_null()) reduction.axes.push_back(axis);
    ++axis;
  }
  if (!json["result_dtype"].is_null()) {
    ABSL_ASSIGN_OR_RETURN(reduction.result_dtype, ParseDType(TextOf(json["result_dtype"])));
  }
  std::optional<Place> place;
  if (!json["origin"].is_null()) place = {SizesOf(json["origin"]), SizesOf(json["whole_shape"])};
  Operands<OperandSpec> operands;
  if (json.contains("windows")) operands = DecodeSweep(json, part.dtype, reduction);
  return StateQuery::Of(part, reduction, place, operands);
}

}  // namespace

absl::StatusOr<StateQuery> StateQuery::Of(const TensorSpec& part, const Reduction& reduction,
                                          const std::optional<Place>& place,
                                          const Operands<OperandSpec>& operands) {
  ABSL_RETURN_IF_ERROR(CheckSpec(part));
  StateQuery query;
  query.reduction = reduction;
  query.place = place;
  ABSL_ASSIGN_OR_RETURN(query.axes, ReducedAxes(static_cast<int>(part.shape.size()), reduction));
  if (place) {
    ABSL_RETURN_IF_ERROR(CheckPlace(part.shape, *place));
  } else if (const auto arg = std::ranges::find_if(reduction.ops, IsArg);
             arg != reduction.ops.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("ops has ", OpName(*arg),
                     ", whose state needs the part's place; give origin and whole_shape"));
  }
  TensorSpec unit = part;
  const bool sweeps = NeedsSweep(reduction) || HasAny(operands);
  // States are of values, so parts may differ in their codes.
  if (sweeps) {
    ABSL_ASSIGN_OR_RETURN(const Plan plan, MakeSweepPlan(part, reduction, operands, true, place));
    unit = {plan.sweep->values.dtype, part.shape, plan.sweep->values.quantization};
    query.reduction.decoding.reset();
    for (size_t axis = 0; axis < unit.shape.size(); ++axis) {
      if (plan.sweep->axes[axis].open) query.axes.set(axis);
    }
  } else if (reduction.decoding) {
    ABSL_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Of(part, *reduction.decoding));
    unit.dtype = decoder.dtype;
    query.reduction.decoding.emplace();
  }
  for (size_t axis = 0; axis < unit.shape.size(); ++axis) {
    if (!query.axes[axis]) continue;
    unit.shape[axis] = 1;
    if (place) query.place->origin[axis] = 0;
  }
  const auto alike = StandIns(unit.dtype, operands[kWeights].has_value(),
                              operands[kMinus].has_value(), operands[kGroups].has_value());
  ABSL_ASSIGN_OR_RETURN(query.plan,
                        sweeps ? MakeSweepPlan(unit, query.reduction, alike, true, query.place)
                               : MakePlan(unit, query.reduction));
  return query;
}

absl::StatusOr<StateQuery> StateQuery::FromJson(std::string_view text) {
  // Its tree takes a hundred bytes for each of these.
  if (std::ranges::count_if(text, [](char c) { return c == ',' || c == '[' || c == '{'; }) >
      kMostJsonItems) {
    return absl::InvalidArgumentError("it has too many entries");
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return absl::InvalidArgumentError("it is no JSON object");
  const size_t keys = json.size();
  ABSL_ASSIGN_OR_RETURN(StateQuery query, Decode(json));
  if (json.size() == keys && Encode(query) == json) return query;
  return absl::InvalidArgumentError("its keys or their values are not those of this version");
}

std::string StateQuery::ToJson() const { return Encode(*this).dump(); }

std::string StateQuery::DifferenceFrom(const StateQuery& other) const {
  Json mine = Encode(*this);
  Json others = Encode(other);
  if ((plan.sweep == nullptr) != (other.plan.sweep == nullptr)) {
    return plan.sweep == nullptr ? "no operands, where that has some"
                                 : "operands, where that has none";
  }
  mine.emplace("decoded", false);
  others.emplace("decoded", false);
  for (const auto& [key, value] : mine.items()) {
    if (value != others[key] && (key == "q" || key == "bins")) return "other values in " + key;
    if (value != others[key]) {
      return absl::StrCat(key, " ", value.dump(), ", not ", others[key].dump());
    }
  }
  return "";
}

}  // namespace sumac
