// The sweeps that gpu_benchmark times, on a tensor of [days, latitudes, longitudes].

#ifndef SUMAC_TESTS_GPU_QUESTIONS_H_
#define SUMAC_TESTS_GPU_QUESTIONS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/query/query.h"

namespace sumac::bench {

// An operand on the host, whose element `i` is `value(i)`.
template <class Value>
OperandQuery OperandOf(const TensorSpec& spec, Value value) {
  std::vector<decltype(value(0))> elements;
  for (int64_t i = 0; i < spec.elements(); ++i) elements.push_back(value(i));
  return {{spec, std::make_shared<MemorySource>(
                     Buffer::CopyOf(std::as_bytes(std::span(elements))).value())}};
}

inline std::map<std::string, Query> QuestionsOn(const Shape& shape) {
  std::map<std::string, Query> all;
  const auto add = [&](const std::string& name, Reduction reduction) -> auto& {
    reduction.skip_nan = true;
    return (all[name] = {{}, std::move(reduction)}).operands;
  };
  add("weighted_mean", {.ops = {Op::kMean}, .axes = {1, 2}})[kWeights] = OperandOf(
      {DType::kFloat64, {shape[1], 1}}, [](int64_t i) { return 1.0 + static_cast<double>(i); });
  add("monthly_means", {.ops = {Op::kMean}, .axes = {0}, .group_count = 12})[kGroups] =
      OperandOf({DType::kInt64, {shape[0], 1, 1}}, [](int64_t day) { return day / 30 % 12; });
  add("regional_means", {.ops = {Op::kMean}, .axes = {1, 2}, .group_count = 24})[kGroups] =
      OperandOf({DType::kInt64, {shape[1], shape[2]}}, [](int64_t cell) { return cell / 45 % 24; });
  add("window_means", {.ops = {Op::kMean}, .windows = {{1, 4}, {2, 4}}});
  add("quantile", {.ops = {Op::kQuantile}, .q = {0.999}, .relative_error = 0.01});
  Reduction histogram = {.ops = {Op::kHistogram}};
  for (int i = 0; i <= 64; ++i) histogram.bins.push_back(i / 32.0 - 1);
  add("histogram", histogram);
  return all;
}

}  // namespace sumac::bench

#endif  // SUMAC_TESTS_GPU_QUESTIONS_H_
