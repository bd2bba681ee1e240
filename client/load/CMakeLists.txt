find_package(hdr_histogram CONFIG REQUIRED)

# All that needs no gRPC, and so compiles faster without its headers.
sumac_library(sumac_load_figures
  SOURCES chart.cc cpu_use.cc histogram.cc html_report.cc inputs.cc json_report.cc loop.cc
          numbers.cc options.cc plots.cc recorder.cc summary.cc targets.cc text_report.cc verdict.cc
  DEPS sumac_cli sumac_reference_solver hdr_histogram::hdr_histogram)
# Optimizing the JSON library takes several times as long as parsing it, and it runs once.
set_source_files_properties(json_report.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

sumac_library(sumac_load GRPC
  SOURCES command.cc file_work.cc fleet.cc lookup.cc props.cc sender.cc
          stall_gate.cc watchdog.cc workload.cc
  DEPS sumac_load_figures sumac_client)
