#include "core/states/weighted_sums.h"

#include <algorithm>
#include <array>

#include "core/cpu/kernels/kernels.h"

namespace sumac {
namespace {

void AddFloats(const float* elements, double weight, std::span<double> sums) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * elements[i];
}

}  // namespace

void AddWeighted(DType dtype, const std::byte* elements, double weight, std::span<double> sums) {
  if (weight == 0) return;
  if (dtype == DType::kFloat32) {
    return AddFloats(reinterpret_cast<const float*>(elements), weight, sums);
  }
  const cpu::WidenFn widen = cpu::FindWidenKernel(dtype, DType::kFloat32);
  alignas(64) std::array<float, 2048> wide;
  for (size_t at = 0; at < sums.size(); at += wide.size()) {
    const std::span run = sums.subspan(at, std::min(wide.size(), sums.size() - at));
    widen(elements + at * SizeOf(dtype), std::ssize(run), 0, 1,
          reinterpret_cast<std::byte*>(wide.data()));
    AddFloats(wide.data(), weight, run);
  }
}

void Divide(std::span<const double> sums, double divisor, float* out) {
  for (size_t i = 0; i < sums.size(); ++i) out[i] = static_cast<float>(sums[i] / divisor);
}

}  // namespace sumac
