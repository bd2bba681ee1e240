sumac_library(sumac_cli
  SOURCES accumulators.cc commands.cc flag_values.cc inputs.cc json_input.cc json_output.cc operands.cc options.cc
          pairing.cc progress_bar.cc saving.cc selection.cc states.cc stats.cc stats_table.cc
          survey.cc tensor_text.cc text_output.cc words.cc
  DEPS sumac_client sumac_formats nlohmann_json::nlohmann_json)

sumac_program(sumac SOURCES flags.cc load_flags.cc main.cc
  DEPS sumac_cli sumac_load absl::log_globals CLI11::CLI11)
target_compile_definitions(sumac PRIVATE SUMAC_VERSION="${PROJECT_VERSION}")
# CLI11 runs once, and takes long to optimize. With -O0 the linker would give its slow copies of
# std::string's functions to the whole program.
set_source_files_properties(flags.cc load_flags.cc
  PROPERTIES COMPILE_OPTIONS -Og SKIP_PRECOMPILE_HEADERS ON)
