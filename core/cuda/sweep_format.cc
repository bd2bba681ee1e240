#include "core/cuda/sweep_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <variant>

#include "core/ops/visit_state.h"

namespace sumac::cuda {
namespace {

static_assert(+Track::kWeights == kWeights && +Track::kWhere == kWhere &&
              +Track::kMinus == kMinus && +Track::kGroups == kGroups &&
              +Track::kInput == sweep::kInput);

uint64_t BitsOf(Number code) {
  return std::visit([](auto value) { return std::bit_cast<uint64_t>(value); }, code);
}

void SetDecoding(const Decoder& decoder, LayerFormat& format) {
  const DType codes = format.dtype = decoder.code_dtype;
  format.may_be_missing = decoder.mark.has_value();
  format.nan_is_missing = decoder.nan_is_missing;
  format.mark_is_missing = decoder.mark_is_missing;
  format.least =
      BitsOf(decoder.least.value_or(IsFloat(codes) ? Number(-HUGE_VAL) : LowestOf(codes)));
  format.most = BitsOf(decoder.most.value_or(IsFloat(codes) ? Number(HUGE_VAL) : HighestOf(codes)));
  format.missing_count = decoder.missing.size();
  if (!decoder.missing.empty()) format.first_missing = BitsOf(decoder.missing.front());
  format.scaled = decoder.scaled;
  format.narrow = decoder.dtype == DType::kFloat32;
  format.scale = decoder.scale;
  format.offset = decoder.offset;
}

TallyFormat::Takes WhatItTakes(const Tally& tally) {
  switch (tally.feed) {
    case Tally::kValues:
      if (tally.kind == StateKind::kNanCount) return TallyFormat::kAllButNumbers;
      return tally.kind == StateKind::kNonfiniteCount || tally.kind == StateKind::kZeroCount
                 ? TallyFormat::kNonfinite
                 : TallyFormat::kKept;
    case Tally::kNumbers:
    case Tally::kBins:
    case Tally::kWeightedBins:
    case Tally::kSketch:
      return TallyFormat::kNumbers;
    case Tally::kNonfinite:
      return TallyFormat::kNonfinite;
    default:
      return TallyFormat::kKept;
  }
}

TallyFormat::Folds WhatItFolds(Tally::Feed feed) {
  switch (feed) {
    case Tally::kValuePairs:
      return TallyFormat::kValuePair;
    case Tally::kImaginaryPairs:
      return TallyFormat::kImaginaryPair;
    case Tally::kMagnitudePairs:
      return TallyFormat::kMagnitudePair;
    case Tally::kSquarePairs:
      return TallyFormat::kSquarePair;
    case Tally::kRootWeighted:
      return TallyFormat::kRootWeighted;
    case Tally::kWeightedBins:
      return TallyFormat::kWeight;
    default:
      return TallyFormat::kValue;
  }
}

}  // namespace

SweepPlan SweepOfStates(const Plan& plan, const Shape& shape) {
  SweepPlan sweep = {.values = {plan.dtype(), {}, plan.input.quantization},
                     .dtype = plan.dtype(),
                     .reduction = {.skip_nan = plan.skip_nan},
                     .axes = std::vector<SweepAxis>(shape.size()),
                     .outputs = plan.outputs,
                     .behind = plan.reduced};
  for (const StateKind kind : plan.states) {
    sweep.tallies.push_back({Tally::kValues, kind, plan.dtype()});
  }
  if (plan.input.elements() == 0) return sweep;
  // Each of the plan's dimensions is a run of axes.
  auto dim = plan.dims.rbegin();
  int64_t left = dim->size;
  int64_t index_stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const int64_t size = shape[i];
    if (size == 1) continue;
    if (left == 1) left = (++dim)->size;
    left /= size;
    sweep.axes[i] = dim->reduced
                        ? SweepAxis{.size = size, .window = 0, .index_stride = index_stride}
                        : SweepAxis{.size = size, .outputs = size};
    if (dim->reduced) index_stride *= size;
  }
  return sweep;
}

LayerFormat MakeLayerFormat(const sweep::Layer& layer) {
  LayerFormat format = {.dtype = layer.dtype, .size = static_cast<uint32_t>(SizeOf(layer.dtype))};
  if (layer.decoder != nullptr) SetDecoding(*layer.decoder, format);
  if (IsSigned(format.dtype)) format.sign = uint64_t{1} << (8 * format.size - 1);
  if (layer.quantization) {
    format.scaled = true;
    format.zero_point = layer.quantization->zero_point;
    format.scale = layer.quantization->scale;
  }
  return format;
}

std::vector<uint64_t> MissingCodes(const sweep::Layer& layer) {
  if (layer.decoder == nullptr) return {};
  std::vector<uint64_t> codes(layer.decoder->missing.size());
  std::ranges::transform(layer.decoder->missing, codes.begin(), BitsOf);
  return codes;
}

TallyFormat MakeTallyFormat(const SweepPlan& plan, const Tally& tally, const double* edges) {
  const bool binned = tally.feed == Tally::kBins || tally.feed == Tally::kWeightedBins;
  return {.type = {tally.kind, tally.dtype, static_cast<uint32_t>(tally.bytes() / tally.width)},
          .takes = WhatItTakes(tally),
          .folds = WhatItFolds(tally.feed),
          .counts = tally.kind == StateKind::kNanCount || tally.kind == StateKind::kNonfiniteCount,
          .width = static_cast<uint32_t>(tally.width),
          .edges = binned ? edges : nullptr,
          .sketched = tally.feed == Tally::kSketch,
          .sketch = plan.sketch};
}

AnyState StartOf(const StateType& type) {
  AnyState any;
  VisitState(type.kind, type.dtype, [&]<class State>(std::type_identity<State>) {
    const State start = State::Start();
    std::memcpy(any.words, &start, sizeof(start));
  });
  return any;
}

}  // namespace sumac::cuda
