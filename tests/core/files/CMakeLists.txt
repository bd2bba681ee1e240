find_package(libzip CONFIG REQUIRED)

sumac_test(sumac_files_test LABEL files
  SOURCES data_root_test.cc directory_cache_test.cc fortran_order_test.cc mapped_source_test.cc
          npy_test.cc npz_test.cc output_file_test.cc
          safetensors_test.cc slice_test.cc test_files.cc
  DEPS sumac_engine sumac_files libzip::zip)
