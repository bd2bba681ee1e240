cmake_minimum_required(VERSION 3.25)
project(sumac VERSION 0.1.0 LANGUAGES C CXX)

option(SUMAC_BUILD_TESTS "Build the tests and benchmarks" ON)
option(SUMAC_CORE_ONLY "Build only what needs no gRPC: the core and some parts of the server" OFF)
option(SUMAC_FUZZ "Link the fuzzer with libFuzzer" OFF)
set(SUMAC_SANITIZE "" CACHE STRING "Sanitizer: empty, address (with undefined) or thread")

include(cmake/Settings.cmake)
include(cmake/Targets.cmake)
include(cmake/Cuda.cmake)

# Or GoogleTest would cache that -pthread works, and a second configuration would rebuild all with it.
set(THREADS_HAVE_PTHREAD_ARG FALSE)
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(hwy 1.4 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_subdirectory(core)

if(NOT SUMAC_CORE_ONLY)
  find_package(Protobuf CONFIG REQUIRED)
  # The server uses parts of gRPC that may change in any release: see server/transport/event_engine.h and
  # server/transport/goaway.h.
  find_package(gRPC 1.83...<1.84 CONFIG REQUIRED)
  find_package(OpenSSL REQUIRED)
  add_subdirectory(proto)
  add_subdirectory(client)
endif()
add_subdirectory(server)
if(NOT SUMAC_CORE_ONLY)
  include(cmake/Install.cmake)
endif()

if(SUMAC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
