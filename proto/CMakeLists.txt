set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generated reducer.pb.cc reducer.pb.h reducer.grpc.pb.cc reducer.grpc.pb.h)
list(TRANSFORM generated PREPEND ${generated_dir}/sumac/v1/)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
          --grpc_out=${generated_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          sumac/v1/reducer.proto
  DEPENDS sumac/v1/reducer.proto
  VERBATIM)

sumac_library(sumac_proto GRPC
  SOURCES ${generated} convert.cc credentials.cc datasets.cc known_fields.cc value_lists.cc
  DEPS sumac_plan gRPC::grpc++ OpenSSL::SSL protobuf::libprotobuf)
target_include_directories(sumac_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
