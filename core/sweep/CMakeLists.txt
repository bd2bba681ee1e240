sumac_library(sumac_sweep
  SOURCES bins.cc finisher.cc loops.cc pair_loops.cc ranks.cc segments.cc sheet.cc tally_folder.cc
          walk.cc weighted_moments.cc
  DEPS sumac_cpu)
target_link_libraries(sumac_sweep PRIVATE hwy::hwy hwy::hwy_contrib)
set_source_files_properties(loops.cc pair_loops.cc PROPERTIES
  COMPILE_DEFINITIONS ${sumac_memory_bound_simd}
  COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>"
  SKIP_PRECOMPILE_HEADERS ON)
