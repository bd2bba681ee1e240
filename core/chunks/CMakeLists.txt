sumac_library(sumac_chunks
  SOURCES banded_source.cc chunked_array.cc flat_chunks.cc placing.cc slab_grid.cc
  DEPS sumac_codecs sumac_storage)
