add_subdirectory(kernels)

sumac_library(sumac_cpu
  SOURCES finish_states.cc kernel_choice.cc marked_fold.cc ordered_fold.cc parallel_fold.cc
          tile_folder.cc tiling.cc
  DEPS sumac_codecs sumac_kernels sumac_plan)
