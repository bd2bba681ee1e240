// The reductions that the benchmarks measure: one of each kind that users run.

#ifndef SUMAC_TESTS_BENCH_SHAPES_H_
#define SUMAC_TESTS_BENCH_SHAPES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/plan/reduction.h"

namespace sumac::bench {

struct BenchShape {
  std::string name;
  Op op;
  DType dtype;
  Shape shape;
  std::vector<int64_t> axes;
};

// Those named "cached_..." fit in a core's cache; the rest take about 256 MiB.
inline std::vector<BenchShape> BenchShapes() {
  using enum DType;
  using enum Op;
  return {
      {"sum_all_f32", kSum, kFloat32, {67108864}, {0}},
      {"sum_rows_f32", kSum, kFloat32, {16384, 4096}, {1}},
      {"sum_columns_f32", kSum, kFloat32, {16384, 4096}, {0}},
      {"sum_short_rows_f32", kSum, kFloat32, {16777216, 3}, {1}},
      {"sum_narrow_columns_f32", kSum, kFloat32, {16777216, 3}, {0}},
      {"sum_rows_of_17_f32", kSum, kFloat32, {3000000, 17}, {1}},
      {"mean_of_clients_f32", kMean, kFloat32, {8, 8388608}, {0}},
      {"sum_middle_f32", kSum, kFloat32, {256, 512, 512}, {1}},
      {"sum_outer_and_inner_f32", kSum, kFloat32, {256, 512, 512}, {0, 2}},
      {"pool_nhwc_f32", kMean, kFloat32, {512, 7, 7, 2048}, {1, 2}},
      {"channel_mean_nchw_f32", kMean, kFloat32, {64, 256, 56, 56}, {0, 2, 3}},
      {"sum_alternating_f32", kSum, kFloat32, {16, 24, 16, 24, 16, 24}, {1, 3, 5}},
      {"max_all_f32", kMax, kFloat32, {67108864}, {0}},
      {"min_rows_f32", kMin, kFloat32, {65536, 1000}, {1}},
      {"max_columns_f32", kMax, kFloat32, {16384, 4096}, {0}},
      {"prod_rows_f32", kProd, kFloat32, {1048576, 64}, {1}},
      {"time_mean_f64", kMean, kFloat64, {512, 180, 360}, {0}},
      {"sum_rows_f16", kSum, kFloat16, {32768, 4096}, {1}},
      {"sum_columns_bf16", kSum, kBfloat16, {32768, 4096}, {0}},
      {"sum_all_c64", kSum, kComplex64, {33554432}, {0}},
      {"sum_rows_i32", kSum, kInt32, {16384, 4096}, {1}},
      {"max_columns_i64", kMax, kInt64, {8192, 4096}, {0}},
      {"image_channel_sum_u8", kSum, kUint8, {32, 1080, 1920, 3}, {0, 1, 2}},
      {"max_rows_i8", kMax, kInt8, {65536, 4096}, {1}},
      {"all_columns_bool", kAll, kBool, {65536, 4096}, {0}},
      {"any_rows_bool", kAny, kBool, {1048576, 256}, {1}},
      {"argmax_logits_f32", kArgmax, kFloat32, {1024, 50257}, {1}},
      {"argmin_columns_f32", kArgmin, kFloat32, {16384, 4096}, {0}},
      {"variance_rows_f32", kVariance, kFloat32, {65536, 768}, {1}},
      {"variance_columns_f32", kVariance, kFloat32, {65536, 768}, {0}},
      {"l2_all_f32", kL2, kFloat32, {67108864}, {0}},
      {"logsumexp_logits_f32", kLogsumexp, kFloat32, {1024, 50257}, {1}},
      {"cached_sum_rows_f32", kSum, kFloat32, {256, 512}, {1}},
      {"cached_sum_columns_f32", kSum, kFloat32, {256, 512}, {0}},
      {"cached_max_all_f32", kMax, kFloat32, {131072}, {0}},
      {"cached_pool_nhwc_f32", kMean, kFloat32, {1, 7, 7, 2048}, {1, 2}},
  };
}

// Awkward shapes and rarer dtypes, for the CPU.
inline std::vector<BenchShape> OtherShapes() {
  using enum DType;
  using enum Op;
  return {
      {"sum_rows_of_2_f32", kSum, kFloat32, {33554432, 2}, {1}},
      {"sum_rows_of_6_f64", kSum, kFloat64, {5000000, 6}, {1}},
      {"sum_rows_of_40_f32", kSum, kFloat32, {1600000, 40}, {1}},
      {"sum_columns_of_7_f32", kSum, kFloat32, {9000000, 7}, {0}},
      {"sum_columns_of_20_f32", kSum, kFloat32, {3200000, 20}, {0}},
      {"sum_columns_of_300_f32", kSum, kFloat32, {220000, 300}, {0}},
      {"sum_two_rows_f32", kSum, kFloat32, {2, 33554432}, {0}},
      {"sum_middle_of_wide_rows_f32", kSum, kFloat32, {16, 40, 100000}, {1}},
      {"mean_of_points_f32", kMean, kFloat32, {300000, 64, 3}, {1}},
      {"sum_tiny_panels_f32", kSum, kFloat32, {7000000, 3, 3}, {1}},
      {"max_pool_2x2_f32", kMax, kFloat32, {4096, 2, 128, 2, 32}, {1, 3}},
      {"grey_from_rgb_u8", kMax, kUint8, {80000000, 3}, {1}},
      {"sum_columns_of_10_u8", kSum, kUint8, {26000000, 10}, {0}},
      {"sum_columns_i8", kSum, kInt8, {65536, 4096}, {0}},
      {"sum_all_i64", kSum, kInt64, {33554432}, {0}},
      {"abs_max_rows_bf16", kAbsMax, kBfloat16, {32768, 4096}, {1}},
      {"std_all_f16", kStd, kFloat16, {134217728}, {0}},
      {"max_all_f8", kMax, kFloat8E4m3fn, {268435456}, {0}},
      {"argmax_rows_of_10_f32", kArgmax, kFloat32, {6500000, 10}, {1}},
      {"variance_columns_f64", kVariance, kFloat64, {16384, 2048}, {0}},
      {"prod_columns_f64", kProd, kFloat64, {16384, 2048}, {0}},
      {"prod_all_c64", kProd, kComplex64, {33554432}, {0}},
      {"max_rows_of_100_f32", kMax, kFloat32, {650000, 100}, {1}},
      {"variance_rows_of_64_f32", kVariance, kFloat32, {1000000, 64}, {1}},
      {"variance_rows_of_16_f32", kVariance, kFloat32, {4000000, 16}, {1}},
      {"sum_around_tiny_panels_f32", kSum, kFloat32, {7000000, 3, 3}, {0, 2}},
      {"max_pool_2x2_rgb_u8", kMax, kUint8, {2000, 2, 5000, 2, 3}, {1, 3}},
      {"mean_of_16_clients_f16", kMean, kFloat16, {16, 8000000}, {0}},
      {"mean_nchw_7x7_f32", kMean, kFloat32, {670, 2048, 49}, {2}},
      {"sum_rows_u8", kSum, kUint8, {260000, 1000}, {1}},
      {"logsumexp_rows_of_100_f32", kLogsumexp, kFloat32, {650000, 100}, {1}},
      {"logsumexp_columns_f32", kLogsumexp, kFloat32, {16384, 4096}, {0}},
  };
}

}  // namespace sumac::bench

#endif  // SUMAC_TESTS_BENCH_SHAPES_H_
