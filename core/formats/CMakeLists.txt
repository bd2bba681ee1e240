find_package(libzip CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

sumac_library(sumac_formats
  SOURCES directory.cc directory_cache.cc element_source.cc file_tensor.cc format.cc json_headers.cc
          json_words.cc model_folder.cc npy.cc npy_writer.cc npz.cc numpy_dtypes.cc safetensors.cc
          shard_index.cc tensor_file.cc tensor_names.cc tensor_table.cc zip_member.cc
  DEPS sumac_query sumac_storage)
target_link_libraries(sumac_formats PRIVATE libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
