find_package(PkgConfig REQUIRED)
pkg_check_modules(compressors REQUIRED IMPORTED_TARGET blosc libdeflate liblz4 libzstd)
find_package(libaec CONFIG REQUIRED)

sumac_library(sumac_codecs SOURCES byte_order.cc codec.cc decode.cc DEPS sumac_plan)
target_link_libraries(sumac_codecs PRIVATE absl::crc32c hwy::hwy libaec::sz PkgConfig::compressors)
# These wait for memory, so the baseline and AVX2 are all the targets that they need.
set_source_files_properties(byte_order.cc decode.cc PROPERTIES
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_NEON_WITHOUT_AES|HWY_EMU128)"
  SKIP_PRECOMPILE_HEADERS ON)
