# The kinds of target that the tree declares.
#
# Parsing Abseil, gRPC and GoogleTest takes most of a file's compile time, so targets share
# precompiled headers: one for the core and one for code that uses gRPC (the GRPC keyword), each
# with a twin for tests.

set(sumac_core_headers
    <algorithm> <chrono> <condition_variable> <filesystem> <memory> <mutex> <span> <thread> <vector>
    <absl/container/inlined_vector.h> <absl/functional/any_invocable.h>
    <absl/status/status_macros.h> <absl/status/statusor.h> <absl/strings/cord.h>
    <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h>)
set(sumac_grpc_headers
    <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h> <grpcpp/grpcpp.h>
    <grpcpp/impl/proto_utils.h> <grpcpp/support/server_callback.h>)
set(sumac_test_headers <random> <gmock/gmock.h> <gtest/gtest.h>)
# Optimizing a test's own code takes longer than it saves.
set(sumac_unoptimized $<$<COMPILE_LANGUAGE:CXX>:-O0>)

# GCC never writes the same precompiled header twice, so ccache knows one by its headers and by the
# versions of their libraries instead.
function(sumac_precompile_headers target headers versions)
  target_precompile_headers(${target} PRIVATE ${headers})
  file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.gch.sum
       CONTENT "${headers} ${CMAKE_CXX_COMPILER_VERSION} ${versions}")
endfunction()

function(sumac_precompile target grpc test)
  set(pch sumac_pch)
  set(headers ${sumac_core_headers})
  set(deps absl::statusor)
  set(options)
  set(versions ${absl_VERSION})
  if(grpc)
    string(APPEND pch _grpc)
    list(APPEND headers ${sumac_grpc_headers})
    list(APPEND deps gRPC::grpc++ protobuf::libprotobuf)
    list(APPEND versions ${gRPC_VERSION} ${Protobuf_VERSION})
    if(SUMAC_SANITIZE)
      # The heavy work is in the core, and only tests run this build.
      set(options ${sumac_unoptimized})
    endif()
  endif()
  if(test)
    string(APPEND pch _test)
    list(APPEND headers ${sumac_test_headers})
    list(APPEND deps GTest::gmock)
    list(APPEND versions ${GTest_VERSION})
    set(options ${sumac_unoptimized})
  endif()
  if(NOT TARGET ${pch})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${pch}.cc CONTENT "")
    add_library(${pch} OBJECT ${PROJECT_BINARY_DIR}/${pch}.cc)
    target_link_libraries(${pch} PRIVATE ${deps})
    target_compile_options(${pch} PRIVATE ${options})
    sumac_precompile_headers(${pch} "${headers}" "${versions}")
  endif()
  target_link_libraries(${target} PRIVATE ${deps})
  target_compile_options(${target} PRIVATE ${options})
  target_precompile_headers(${target} REUSE_FROM ${pch})
  if(SUMAC_SANITIZE)
    # Most of a file's time goes into instrumenting library code that its neighbours use too.
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  endif()
endfunction()

# sumac_library(NAME [GRPC] [TEST] [NO_PCH] SOURCES files... DEPS targets...)
#
# TEST is for helpers of tests. NO_PCH is for code with compiler flags of its own.
function(sumac_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC;TEST;NO_PCH" "" "SOURCES;DEPS")
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${arg_DEPS})
  if(NOT arg_NO_PCH)
    sumac_precompile(${name} ${arg_GRPC} ${arg_TEST})
  endif()
endfunction()

# sumac_program(NAME [GRPC] SOURCES files... DEPS targets...)
function(sumac_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_DEPS})
  sumac_precompile(${name} ${arg_GRPC} FALSE)
endfunction()

# sumac_test(NAME [GRPC] LABEL label SOURCES files... DEPS targets...)
#
# Suites whose names end in "Long" get "-long" after the label, and stay out of the default run.
function(sumac_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "LABEL" "SOURCES;DEPS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_DEPS} GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  sumac_precompile(${name} ${arg_GRPC} TRUE)
  set(discovery NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  set(environment ENVIRONMENT TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/tsan.supp)
  gtest_discover_tests(${name} TEST_FILTER "-*Long.*" ${discovery}
                       PROPERTIES ${environment} TIMEOUT 600 LABELS ${arg_LABEL})
  gtest_discover_tests(${name} TEST_FILTER "*Long.*" ${discovery}
                       PROPERTIES ${environment} TIMEOUT 1800 LABELS ${arg_LABEL}-long)
endfunction()
