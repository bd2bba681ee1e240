# All but the kernels and the calls into CUDA is plain C++, which every build has.
sumac_library(sumac_cuda
  SOURCES box_reducer.cc boxes.cc element_format.cc gpu_backend.cc own_states.cc pass.cc
          pinned_pool.cc pipeline.cc runtime.cc source_job.cc stagers.cc store.cc sweep.cc
          sweep_folder.cc sweep_format.cc sweep_pass.cc tiling.cc
  DEPS sumac_sweep absl::any_invocable absl::function_ref absl::memory Threads::Threads)

if(SUMAC_HAS_CUDA)
  sumac_library(sumac_cuda_kernels NO_PCH
    SOURCES kernels/arithmetic.cu kernels/statistics.cu kernels/sweeps.cu
    DEPS CUDA::cudart_static absl::statusor)
  target_sources(sumac_cuda PRIVATE real_runtime.cc)
  list(JOIN SUMAC_CUDA_ARCHITECTURES ", " architectures)
  set_source_files_properties(real_runtime.cc PROPERTIES
    COMPILE_DEFINITIONS "SUMAC_CUDA_ARCHITECTURES=\"${architectures}\"" SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(sumac_cuda PRIVATE sumac_cuda_kernels)
else()
  target_sources(sumac_cuda PRIVATE no_runtime.cc)
endif()
