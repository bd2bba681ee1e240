sumac_library(sumac_storage
  SOURCES confined.cc data_root.cc file.cc mapping.cc messages.cc output_file.cc storage.cc waiting.cc
  DEPS sumac_phase_clock Threads::Threads)

find_package(CURL REQUIRED)
find_package(pugixml CONFIG REQUIRED)
sumac_library(sumac_mounts
  SOURCES http_client.cc mounts.cc remote_file.cc remote_storage.cc s3_keys.cc
  DEPS sumac_storage)
target_link_libraries(sumac_mounts PRIVATE CURL::libcurl pugixml::pugixml)
