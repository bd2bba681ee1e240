sumac_library(sumac_kernels NO_PCH
  SOURCES kernels/args.cc kernels/counts.cc kernels/extremes.cc kernels/outer_loops.cc
          kernels/products.cc kernels/rewrites.cc kernels/states.cc kernels/statistics.cc kernels/sums.cc
  DEPS sumac_ops hwy::hwy)
# Baseline, AVX2 and AVX-512 on x86; NEON on Arm. The kernels need vectors of a fixed size.
set(simd_targets "HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_NEON_WITHOUT_AES")
if(SUMAC_SANITIZE STREQUAL "thread")
  # Races do not depend on the target, and each takes a minute to compile.
  set(simd_targets "HWY_SSE2|HWY_NEON_WITHOUT_AES")
endif()
target_compile_definitions(sumac_kernels
  PRIVATE "HWY_DISABLED_TARGETS=~(${simd_targets}|HWY_EMU128)"
  INTERFACE "SUMAC_SIMD_TARGETS=(${simd_targets})")
# These let loops over states vectorize. None of them changes a value.
target_compile_options(sumac_kernels PRIVATE -fno-math-errno -fno-trapping-math
  $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-fvect-cost-model=dynamic --param=vect-epilogues-nomask=0>)

if(SUMAC_SANITIZE STREQUAL "address")
  # Every access is still checked. Tracking each inlined vector as well takes four times as long.
  target_compile_options(sumac_kernels PRIVATE
    -fno-sanitize-address-use-after-scope -fno-sanitize=pointer-overflow,object-size,vptr
    $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()

sumac_library(sumac_cpu
  SOURCES kernel_choice.cc ordered_fold.cc parallel_fold.cc tile_folder.cc tiling.cc
  DEPS sumac_kernels sumac_plan)
