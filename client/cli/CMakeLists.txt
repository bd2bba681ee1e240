sumac_library(sumac_cli
  SOURCES commands.cc flag_values.cc inputs.cc json_input.cc json_output.cc progress_bar.cc saving.cc
          selection.cc states.cc stats.cc tensor_text.cc text_output.cc words.cc
  DEPS sumac_client sumac_formats nlohmann_json::nlohmann_json)

sumac_program(sumac SOURCES flags.cc main.cc DEPS sumac_cli sumac_load absl::log_globals CLI11::CLI11)
target_compile_definitions(sumac PRIVATE SUMAC_VERSION="${PROJECT_VERSION}")
# CLI11 takes three times as long to compile with optimization, and runs once.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
