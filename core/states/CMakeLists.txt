sumac_library(sumac_state_format SOURCES state_format.cc state_query.cc DEPS sumac_plan absl::crc32c)
target_link_libraries(sumac_state_format PRIVATE nlohmann_json::nlohmann_json)

sumac_library(sumac_states
  SOURCES accumulator.cc block_states.cc running_total.cc state_checks.cc state_merger.cc
          weighted_sums.cc
  DEPS sumac_state_format sumac_sweep)
if(NOT SUMAC_SANITIZE)
  # Its loops wait for memory once they are vectorized.
  set_source_files_properties(weighted_sums.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
endif()
