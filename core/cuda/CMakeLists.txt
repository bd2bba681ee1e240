# All but the kernels and the calls into CUDA is plain C++, which every build has.
sumac_library(sumac_cuda
  SOURCES box_reducer.cc boxes.cc element_format.cc gpu_backend.cc own_states.cc pass.cc
          pipeline.cc runtime.cc store.cc tiling.cc
  DEPS sumac_plan absl::any_invocable absl::function_ref absl::memory Threads::Threads)

if(SUMAC_HAS_CUDA)
  sumac_library(sumac_cuda_kernels NO_PCH
    SOURCES kernels/arithmetic.cu kernels/statistics.cu
    DEPS CUDA::cudart_static absl::statusor)
  target_sources(sumac_cuda PRIVATE real_runtime.cc)
  target_link_libraries(sumac_cuda PRIVATE sumac_cuda_kernels)
else()
  target_sources(sumac_cuda PRIVATE no_runtime.cc)
endif()
