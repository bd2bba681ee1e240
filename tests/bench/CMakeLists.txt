find_package(benchmark CONFIG REQUIRED)

sumac_program(bare_decoder SOURCES bare_decoder.cc DEPS sumac_formats)
sumac_program(kernel_worker SOURCES kernels/worker.cc DEPS sumac_engine)
sumac_program(scheduling_bench SOURCES scheduling_bench.cc DEPS sumac_engine benchmark::benchmark)
set_target_properties(bare_decoder kernel_worker scheduling_bench
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

if(NOT SUMAC_CORE_ONLY)
  add_subdirectory(service)
endif()
