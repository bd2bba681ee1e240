find_package(hdf5 CONFIG REQUIRED COMPONENTS C shared)
# These mean nothing on a 64-bit system, and would make the precompiled header useless.
set_property(TARGET hdf5-shared PROPERTY INTERFACE_COMPILE_DEFINITIONS)
find_package(libzip CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

sumac_library(sumac_formats
  SOURCES attributes.cc directory.cc directory_cache.cc element_source.cc file_tensor.cc format.cc
          joined.cc json_headers.cc json_words.cc model_folder.cc netcdf3.cc npy.cc npy_writer.cc
          npz.cc numpy_dtypes.cc safetensors.cc shard_index.cc tensor_file.cc tensor_names.cc
          tensor_table.cc zip_archive.cc zip_member.cc
          hdf5/dataset.cc hdf5/hdf5_file.cc hdf5/library.cc hdf5/values.cc
          zarr/chunks.cc zarr/json_values.cc zarr/metadata.cc zarr/zarr_file.cc zarr/zipped.cc
  DEPS sumac_query sumac_storage)
target_link_libraries(sumac_formats
  PRIVATE hdf5-shared libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
