sumac_library(sumac_storage
  SOURCES data_root.cc file.cc mapping.cc messages.cc output_file.cc
  DEPS sumac_tensor)
