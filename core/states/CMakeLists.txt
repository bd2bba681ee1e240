sumac_library(sumac_state_format SOURCES state_format.cc state_query.cc DEPS sumac_plan absl::crc32c)
target_link_libraries(sumac_state_format PRIVATE nlohmann_json::nlohmann_json)

sumac_library(sumac_states
  SOURCES accumulator.cc block_states.cc state_checks.cc state_merger.cc
  DEPS sumac_state_format sumac_sweep)
