find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(reference)
add_subdirectory(core)
add_subdirectory(fuzz)
add_subdirectory(server)

if(NOT SUMAC_CORE_ONLY)
  add_subdirectory(client)
  add_subdirectory(load)
  add_subdirectory(proto)
  add_subdirectory(e2e)
endif()

if(NOT SUMAC_SANITIZE)
  add_subdirectory(bench)
endif()

if(SUMAC_HAS_CUDA)
  add_subdirectory(gpu)
endif()
