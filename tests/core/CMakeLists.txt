sumac_library(sumac_run_case TEST
  SOURCES run_as.cc run_case.cc run_in_parts.cc
  DEPS sumac_engine sumac_reference)

sumac_test(core_test LABEL core
  SOURCES cpu/answers_test.cc cpu/same_bits_test.cc engine/engine_test.cc engine/machine_test.cc
          engine/slab_job_test.cc engine/thread_pool_test.cc plan/plan_test.cc states/states_test.cc
          sweep/sweep_test.cc tensor/buffer_test.cc tensor/small_floats_test.cc
          tensor/source_test.cc
  DEPS sumac_known_cases sumac_run_case)

find_package(libzip CONFIG REQUIRED)
sumac_test(files_test LABEL files
  SOURCES formats/directory_cache_test.cc formats/npy_test.cc formats/npz_test.cc
          formats/safetensors_test.cc query/fortran_order_test.cc storage/data_root_test.cc
          storage/mapped_source_test.cc storage/output_file_test.cc tensor/slice_test.cc
          test_files.cc
  DEPS sumac_engine sumac_formats libzip::zip)

add_subdirectory(cuda)
