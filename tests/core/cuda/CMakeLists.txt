# The optimizer would take minutes over these, and the tests only seconds less.
sumac_library(sumac_host_kernels NO_PCH SOURCES host_kernels.cc DEPS sumac_cuda)
target_compile_options(sumac_host_kernels PRIVATE -Og -fno-strict-aliasing)

sumac_test(cuda_test LABEL cuda
  SOURCES answers_test.cc backend_test.cc call_test.cc gpu_test.cc host_runtime.cc
          placement_test.cc states_test.cc sweep_test.cc tiling_test.cc
  DEPS sumac_host_kernels sumac_known_cases sumac_run_case)
