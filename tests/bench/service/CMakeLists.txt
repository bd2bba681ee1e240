sumac_program(sumac_service_driver GRPC SOURCES driver.cc DEPS sumac_client sumac_formats)
sumac_program(sumac_empty_server GRPC SOURCES empty_server.cc DEPS sumac_engine sumac_proto sumac_server_parts)
set(folder ${PROJECT_BINARY_DIR}/test-bin)
set_target_properties(sumac_service_driver sumac_empty_server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})

# Unlike generated Python, descriptors suit whichever Protocol Buffers the Python server has.
add_custom_command(
  OUTPUT ${folder}/reducer.binpb
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=${folder}/reducer.binpb sumac/v1/reducer.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/sumac/v1/reducer.proto
  VERBATIM)

add_custom_target(sumac_service_benchmark ALL DEPENDS ${folder}/reducer.binpb)
add_dependencies(sumac_service_benchmark sumac-server sumac_service_driver sumac_empty_server)
