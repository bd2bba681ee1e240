sumac_library(sumac_server_process TEST SOURCES server_process.cc DEPS absl::strings GTest::gtest)
get_target_property(protoc protobuf::protoc LOCATION)
cmake_path(GET protoc PARENT_PATH tool_dir)
set_source_files_properties(server_process.cc PROPERTIES COMPILE_DEFINITIONS
  "SUMAC_BIN_DIR=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\";SUMAC_TOOL_DIR=\"${tool_dir}\"")
if(TARGET sumac-server)
  add_dependencies(sumac_server_process sumac-server)
endif()

sumac_test(e2e_test GRPC LABEL e2e
  SOURCES inputs_test.cc load_test.cc operations_test.cc reduce_test.cc test_server.cc
  DEPS sumac_proto sumac_server_process)
