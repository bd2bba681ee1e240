find_package(libzip CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

sumac_library(sumac_files
  SOURCES data_root.cc directory.cc directory_cache.cc element_source.cc file.cc file_tensor.cc
          format.cc fortran_args.cc json_headers.cc json_words.cc mapping.cc messages.cc
          model_folder.cc npy.cc npy_writer.cc npz.cc numpy_dtypes.cc output_file.cc safetensors.cc
          shard_index.cc tensor_file.cc tensor_names.cc tensor_table.cc transpose.cc zip_member.cc
  DEPS sumac_plan sumac_tensor)
target_link_libraries(sumac_files PRIVATE libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
