# Decides whether the build has CUDA, says so, and sets SUMAC_HAS_CUDA.

set(SUMAC_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
set_property(CACHE SUMAC_CUDA PROPERTY STRINGS AUTO ON OFF)
set(SUMAC_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs to compile for, the oldest first")

set(SUMAC_HAS_CUDA OFF)
if(NOT SUMAC_CUDA)
  message(STATUS "CUDA: off, as SUMAC_CUDA asks")
  return()
endif()

find_program(SUMAC_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
             PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(NOT SUMAC_NVCC)
  if(NOT SUMAC_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "SUMAC_CUDA is ${SUMAC_CUDA}, but nvcc is not on the PATH")
  endif()
  message(STATUS "CUDA: off, because nvcc was not found")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${SUMAC_NVCC})
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_ARCHITECTURES OFF)
# Static, so that one binary starts with or without a driver.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
# Or the runtime of another toolkit on this machine would be linked with these headers.
set(CUDAToolkit_ROOT ${CMAKE_CUDA_COMPILER_LIBRARY_ROOT})
find_package(CUDAToolkit 12 REQUIRED)
set(SUMAC_HAS_CUDA ON)

# Each architecture is compiled by itself, so that an old one takes no instruction from the others.
# The driver compiles the PTX for a GPU that has no code: the last one's, or if it is older the first's.
list(GET SUMAC_CUDA_ARCHITECTURES 0 -1 with_ptx)
foreach(architecture IN LISTS SUMAC_CUDA_ARCHITECTURES)
  set(code sm_${architecture})
  if(architecture IN_LIST with_ptx)
    set(code "[${code},compute_${architecture}]")
  endif()
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CUDA>:--generate-code=arch=compute_${architecture},code=${code}>")
endforeach()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xfatbin=-compress-all>")
message(STATUS "CUDA: on, with nvcc ${CMAKE_CUDA_COMPILER_VERSION}, for ${SUMAC_CUDA_ARCHITECTURES}")
