find_package(PkgConfig REQUIRED)
pkg_check_modules(compressors REQUIRED IMPORTED_TARGET blosc libdeflate liblz4 libzstd)
find_package(libaec CONFIG REQUIRED)

sumac_library(sumac_codecs SOURCES byte_order.cc codec.cc decode.cc DEPS sumac_plan)
target_link_libraries(sumac_codecs PRIVATE absl::crc32c hwy::hwy libaec::sz PkgConfig::compressors)
set_source_files_properties(byte_order.cc decode.cc PROPERTIES
  COMPILE_DEFINITIONS ${sumac_memory_bound_simd}
  SKIP_PRECOMPILE_HEADERS ON)
