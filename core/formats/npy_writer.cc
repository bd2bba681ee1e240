#include "core/formats/npy_writer.h"

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/formats/format.h"
#include "core/formats/numpy_dtypes.h"
#include "core/tensor/number.h"

namespace sumac {
namespace {

// Version 1.0, padded so that the elements begin at a multiple of 64 bytes.
std::string HeaderText(DType dtype, const Shape& shape) {
  constexpr size_t kPreambleBytes = kNpyMagic.size() + 4;
  std::string text = absl::StrCat("{'descr': '", SizeOf(dtype) == 1 ? "|" : "<",
                                  NumpyTypeCode(dtype), "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  text.append(63 - (kPreambleBytes + text.size()) % 64, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, text);
}

template <class T>
std::string_view BytesOf(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

absl::Status WriteNpy(const Tensor& tensor, OutputFile& file) {
  const DType dtype = tensor.spec.dtype;
  const bool widen = NumpyTypeCode(dtype).empty();
  ABSL_RETURN_IF_ERROR(file.Write(HeaderText(widen ? DType::kFloat32 : dtype, tensor.spec.shape)));
  if (!widen) return file.Write(BytesOf(tensor.data.span()));

  constexpr size_t kBatchElements = 16 << 10;
  std::vector<float> batch;
  for (int64_t at = 0; at < tensor.data.size(); batch.clear()) {
    for (; at < tensor.data.size() && batch.size() < kBatchElements; at += SizeOf(dtype)) {
      const Number value = LoadNumber(dtype, tensor.data.data() + at);
      batch.push_back(static_cast<float>(std::get<double>(value)));
    }
    ABSL_RETURN_IF_ERROR(file.Write(BytesOf(std::span(batch))));
  }
  return absl::OkStatus();
}

}  // namespace sumac
