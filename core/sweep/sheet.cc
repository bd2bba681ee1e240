#include "core/sweep/sheet.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "absl/status/status_macros.h"
#include "core/codecs/decode.h"
#include "core/cpu/kernels/kernels.h"
#include "core/plan/sweep_checks.h"
#include "core/tensor/number.h"

namespace sumac::sweep {
namespace {

constexpr double kOne = 1;
constexpr double kZero = 0;

bool IsWideInteger(DType dtype) { return IsInteger(dtype) && SizeOf(dtype) == 8; }

// Holds every real element exactly.
long double Exactly(const Plane& plane, int64_t row, int64_t column) {
  const std::byte* const at =
      plane.Row(row) + (plane.columns == 1 ? 0 : column) * SizeOf(plane.dtype);
  return std::visit([](auto x) { return static_cast<long double>(x); },
                    LoadNumber(plane.dtype, at));
}

}  // namespace

int64_t Sheet::ScratchBytes(const SweepPlan& plan, int64_t elements) {
  // Each step from codes to a fold makes a copy, of up to 8 bytes for each element; and the states
  // of a segment are made apart.
  constexpr int64_t kForInput = 104;
  constexpr int64_t kForOperand = 40;
  constexpr int64_t kForOutput = 96;
  constexpr int64_t kForAlignment = 8 << 10;
  elements = std::min(elements, kMostSheetElements);
  return elements * (kForInput + kForOperand * static_cast<int64_t>(plan.has.count())) +
         std::min(elements, kMostSheetOutputs) * kForOutput + kForAlignment;
}

Plane Sheet::Gather(size_t track) {
  const Layer& layer = layers_[track];
  const int64_t size = SizeOf(layer.dtype);
  const int64_t band_stride = shape_.bands.count == 1 ? 0 : shape_.bands.strides[track];
  const int64_t row_stride = shape_.rows.strides[track];
  const int64_t step = shape_.columns.strides[track];
  const int64_t rows = band_stride == 0 && row_stride == 0 ? 1 : shape_.row_count();
  const int64_t columns = step == 0 ? 1 : shape_.columns.count;
  const std::byte* const data = layer.data + shape_.start[track] * size;
  if ((step == 1 || columns == 1) && (rows == 1 || shape_.bands.count == 1)) {
    return {data, layer.dtype, rows, columns, rows == 1 ? columns : row_stride};
  }
  std::byte* const out = arena_.Take(rows * columns * size);
  const int64_t in_band = std::min(rows, shape_.rows.count);
  for (int64_t band = 0; band * in_band < rows; ++band) {
    const std::byte* const from = data + band * band_stride * size;
    std::byte* const to = out + band * in_band * columns * size;
    if (row_stride == 1 && step == in_band && columns > 1) {
      cpu::FindRegroupKernel(size).transpose(from, columns, in_band, to, columns);
      continue;
    }
    for (int64_t r = 0; r < in_band; ++r) {
      loops_.gather(size, from + r * row_stride * size, step, columns, to + r * columns * size);
    }
  }
  return {out, layer.dtype, rows, columns, columns};
}

Plane Sheet::Values(size_t track) {
  const Layer& layer = layers_[track];
  Plane codes = Gather(track);
  const auto widened = [&](DType dtype, const Quantization& by) {
    const cpu::WidenFn widen = cpu::FindWidenKernel(codes.dtype, dtype);
    return Converted(codes, dtype,
                     [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                       widen(in, count, by.zero_point, by.scale, out);
                     });
  };
  if (const Decoder* const decoder = layer.decoder) {
    if (!decoder->changes_nothing && !decoder->only_nans) {
      return Converted(codes, decoder->dtype,
                       [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                         DecodeValues(*decoder, in, count, out);
                       });
    }
    codes.dtype = decoder->dtype;
    return codes;
  }
  if (layer.quantization) return widened(DType::kFloat64, *layer.quantization);
  if (IsFloat(codes.dtype) && SizeOf(codes.dtype) < 4) return widened(DType::kFloat32, {});
  if (codes.dtype != DType::kBool || track == kWhere) return codes;
  return Converted(codes, DType::kBool,
                   [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                     loops_.test(Test::kNotZero, DType::kBool, 0, in, nullptr, count,
                                 reinterpret_cast<uint8_t*>(out));
                   });
}

Mask Sheet::Narrow(Mask within, Test test, const Plane& plane, uint64_t mark) {
  const int64_t columns = shape_.columns.count;
  const int64_t rows = within.row_stride != 0 ? shape_.row_count() : plane.rows;
  auto* const out = arena_.Take<uint8_t>(rows * columns);
  int64_t passed = 0;
  if (plane.stride == columns && plane.columns == columns && plane.rows == rows &&
      (!within || rows == 1 || within.row_stride != 0)) {
    passed = loops_.test(test, plane.dtype, mark, plane.data, within.data, rows * columns, out);
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      uint8_t* const row = out + r * columns;
      const uint8_t* const before = within ? within.At(r) : nullptr;
      if (plane.columns == columns) {
        passed += loops_.test(test, plane.dtype, mark, plane.Row(r), before, columns, row);
        continue;
      }
      const int64_t holds = loops_.test(test, plane.dtype, mark, plane.Row(r), nullptr, 1, row);
      holds != 0 && within ? std::copy_n(before, columns, row) : std::fill_n(row, columns, holds);
      passed += within ? 0 : holds * columns;
    }
  }
  return passed == rows * columns ? Mask() : Mask{out, rows == 1 ? 0 : columns};
}

Mask Sheet::NotMissing(Mask within, size_t track, const Plane& values) {
  const Decoder* const decoder = layers_[track].decoder;
  if (decoder == nullptr || !decoder->mark) return within;
  return Narrow(within, decoder->only_nans ? Test::kNotNan : Test::kNotMark, values,
                *decoder->mark);
}

Plane Sheet::Doubles(const Plane& plane) {
  if (plane.dtype == DType::kFloat64) return plane;
  return Converted(plane, DType::kFloat64,
                   [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                     loops_.to_doubles(plane.dtype, in, count, reinterpret_cast<double*>(out));
                   });
}

Plane Sheet::Filled(const Plane& plane, Mask keep, const void* fill) {
  if (!keep) return plane;
  const int64_t size = SizeOf(plane.dtype);
  const int64_t columns = shape_.columns.count;
  const int64_t rows = keep.row_stride != 0 ? shape_.row_count() : plane.rows;
  std::byte* const out = arena_.Take(rows * columns * size);
  std::byte* const spread = plane.columns == columns ? nullptr : arena_.Take(columns * size);
  for (int64_t r = 0; r < rows; ++r) {
    if (spread != nullptr) loops_.gather(size, plane.Row(r), 0, columns, spread);
    loops_.fill(size, spread != nullptr ? spread : plane.Row(r), keep.At(r),
                static_cast<const std::byte*>(fill), columns, out + r * columns * size);
  }
  return {out, plane.dtype, rows, columns, columns};
}

Plane Sheet::Subtracted(const Plane& a, const Plane& b) {
  const DType dtype = plan_.dtype;
  if (IsWideInteger(a.dtype) || IsWideInteger(b.dtype)) {
    return Converted(
        a, dtype,
        [&](int64_t row, const std::byte*, int64_t count, std::byte* out) {
          for (int64_t c = 0; c < count; ++c) {
            reinterpret_cast<double*>(out)[c] =
                static_cast<double>(Exactly(a, row, c) - Exactly(b, row, c));
          }
        },
        /*by_row=*/true);
  }
  const auto widened = [&](const Plane& plane) {
    if (plane.dtype == dtype) return plane;
    if (dtype == DType::kFloat64) return Doubles(plane);
    return Converted(
        plane, dtype, [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
          if (plane.dtype != DType::kFloat64)
            return cpu::FindWidenKernel(plane.dtype, dtype)(in, count, 0, 1, out);
          // The values of quantized codes.
          std::copy_n(reinterpret_cast<const double*>(in), count, reinterpret_cast<float*>(out));
        });
  };
  const Plane right = widened(b);
  return Converted(
      widened(a), dtype,
      [&](int64_t row, const std::byte* in, int64_t count, std::byte* out) {
        loops_.subtract(dtype, in, right.Row(row), right.columns == 1 ? 0 : 1, count, out);
      },
      /*by_row=*/true);
}

absl::Status Sheet::ReadWeights() {
  const Plane given = Values(kWeights);
  weights_ = Filled(Doubles(given), NotMissing({}, kWeights, given), &kZero);
  const double least = plan_.negative_weights ? -DBL_MAX : 0;
  for (int64_t r = 0; r < weights_.rows; ++r) {
    const auto* const row = reinterpret_cast<const double*>(weights_.Row(r));
    if (loops_.all_within(row, weights_.columns, least)) continue;
    // Mapped weights may have changed since, so the search stops at the last.
    const double bad = *std::find_if(row, row + weights_.columns - 1,
                                     [&](double w) { return !std::isfinite(w) || w < least; });
    return BadWeightError(bad);
  }
  return absl::OkStatus();
}

absl::Status Sheet::Read() {
  values_ = decoded_ = Values(kInput);
  const Decoder* const decoder = layers_[kInput].decoder;
  if (!IsFloat(decoded_.dtype)) given_ = NotMissing(given_, kInput, decoded_);
  skips_nans_ =
      plan_.reduction.skip_nan || (decoder != nullptr && decoder->only_nans && !plan_.has[kMinus]);
  if (plan_.has[kMinus]) {
    const Plane minus = Values(kMinus);
    given_ = NotMissing(given_, kMinus, minus);
    values_ = Subtracted(values_, minus);
  }
  if (const DType dtype = values_.dtype;
      plan_.reduction.absolute && dtype != DType::kBool && !IsUnsigned(dtype)) {
    values_ = Converted(values_, plan_.dtype,
                        [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                          loops_.absolute(dtype, in, count, out);
                        });
  }
  if (plan_.has[kWhere]) {
    const Plane where = Values(kWhere);
    given_ = Narrow(given_, Test::kNotZero, where);
    if (!IsFloat(where.dtype)) given_ = NotMissing(given_, kWhere, where);
  }
  weights_ = {reinterpret_cast<const std::byte*>(&kOne), DType::kFloat64};
  return plan_.has[kWeights] ? ReadWeights() : absl::OkStatus();
}

absl::StatusOr<Grid<int64_t>> Sheet::ReadLabels() {
  constexpr double kNone = -1;
  const Plane given = Values(kGroups);
  const auto groups = static_cast<double>(plan_.groups);
  std::optional<double> bad;
  const Plane labels = Converted(
      Filled(Doubles(given), NotMissing({}, kGroups, given), &kNone), DType::kInt64,
      [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
        for (int64_t i = 0; i < count; ++i) {
          const double label = reinterpret_cast<const double*>(in)[i];
          const int64_t whole = label >= 0 && label < groups ? static_cast<int64_t>(label) : -1;
          if (static_cast<double>(whole) != label && (label >= 0 || std::isnan(label))) bad = label;
          reinterpret_cast<int64_t*>(out)[i] = whole;
        }
      });
  if (!bad) return labels.As<int64_t>();
  return BadLabelError(*bad, plan_.groups);
}

Mask Sheet::Allowed() {
  if (!allowed_) allowed_ = plan_.has[kWeights] ? Narrow(given_, Test::kNotZero, weights_) : given_;
  return *allowed_;
}

Mask Sheet::Present() {
  if (!present_)
    present_ = IsFloat(decoded_.dtype) ? NotMissing(Allowed(), kInput, decoded_) : Allowed();
  return *present_;
}

Mask Sheet::Kept() { return skips_nans_ ? Numbers() : Present(); }

Mask Sheet::Numbers() {
  // A missing float is a NaN too.
  if (!numbers_)
    numbers_ =
        IsFloat(PartDType(values_.dtype)) ? Narrow(Allowed(), Test::kNotNan, values_) : Allowed();
  return *numbers_;
}

Grid<double> Sheet::KeptWeights(bool but_for_nans) {
  Grid<double>& kept = kept_weights_[but_for_nans ? 1 : 0];
  if (kept) return kept;
  const bool may_miss = layers_[kInput].decoder != nullptr && IsFloat(decoded_.dtype);
  const bool only_given = skips_nans_ ? but_for_nans : !may_miss;
  return kept = Filled(weights_, only_given ? given_ : Kept(), &kZero).As<double>();
}

}  // namespace sumac::sweep
