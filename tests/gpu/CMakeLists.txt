sumac_library(sumac_yardsticks NO_PCH SOURCES yardsticks.cu DEPS CUDA::cudart_static)

# Only ./run gpu-pack builds it: it is of no use without a GPU.
sumac_program(gpu_benchmark SOURCES gpu_benchmark.cc DEPS sumac_engine sumac_yardsticks absl::str_format)
set_target_properties(gpu_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
set_target_properties(gpu_benchmark sumac_yardsticks PROPERTIES EXCLUDE_FROM_ALL ON)
