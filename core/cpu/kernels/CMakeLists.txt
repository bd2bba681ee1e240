# The baseline comes first. The kernels need vectors of a fixed size.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(simd_targets HWY_SSE2 HWY_AVX2 HWY_AVX3)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(simd_targets HWY_NEON_WITHOUT_AES)
else()
  set(simd_targets HWY_EMU128)
endif()
if(SUMAC_SANITIZE STREQUAL "thread" OR SUMAC_FUZZ)
  # Neither races nor parsers depend on the target.
  list(GET simd_targets 0 simd_targets)
elseif(SUMAC_SANITIZE)
  # This build runs only where it is made.
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512f LIMIT_COUNT 1)
  if(NOT has_avx512)
    list(REMOVE_ITEM simd_targets HWY_AVX3)
  endif()
endif()
list(JOIN simd_targets "|" simd_mask)

sumac_library(sumac_kernels SOURCES dispatch.cc outer_loops.cc DEPS sumac_ops hwy::hwy)
set_source_files_properties(dispatch.cc PROPERTIES
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=~(${simd_mask}|HWY_EMU128)" SKIP_PRECOMPILE_HEADERS ON)
target_compile_definitions(sumac_kernels INTERFACE "SUMAC_SIMD_TARGETS=(${simd_mask})")

# These let loops over states vectorize. None of them changes a value.
set(options -fno-math-errno -fno-trapping-math
  $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-fvect-cost-model=dynamic --param=vect-epilogues-nomask=0>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # These passes take a tenth of the optimizer's time, and find nothing in code that is vectors
  # already. Jump threading, PRE and CSE must stay: without them some loops take a quarter longer.
  list(APPEND options
    -fno-crossjumping -fno-ipa-bit-cp -fno-ipa-cp -fno-ipa-icf -fno-ipa-modref -fno-ipa-vrp
    -fno-optimize-strlen -fno-store-merging -fno-tree-bit-ccp -fno-tree-tail-merge -fno-tree-vrp)
endif()
if(SUMAC_SANITIZE STREQUAL "address")
  # Every access is still checked. Tracking each inlined vector as well takes four times as long.
  list(APPEND options
    -fno-sanitize-address-use-after-scope -fno-sanitize=pointer-overflow,object-size,vptr
    $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()

# Each target has objects of its own, so that its part of Highway can be precompiled. None gets
# flags such as -mavx2: the linker could give their inline functions to code that every CPU runs.
set(headers <algorithm> <array> <cmath> <cstring> <numbers> <absl/status/statusor.h>
            <hwy/cache_control.h> <hwy/highway.h> <hwy/contrib/math/math-inl.h>)
foreach(target ${simd_targets})
  string(TOLOWER sumac_kernels_${target} objects)
  add_library(${objects} OBJECT
    args.cc counts.cc extremes.cc products.cc rewrites.cc states.cc statistics.cc sums.cc)
  target_link_libraries(${objects} PRIVATE sumac_ops hwy::hwy)
  target_compile_definitions(${objects}
    PRIVATE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=${target})
  target_compile_options(${objects} PRIVATE ${options})
  sumac_precompile_headers(${objects} "${headers}" "${absl_VERSION} ${hwy_VERSION}")
  target_sources(sumac_kernels PRIVATE $<TARGET_OBJECTS:${objects}>)
endforeach()
