find_package(prometheus-cpp CONFIG REQUIRED)

# The parts that know nothing of gRPC.
sumac_library(sumac_server_parts
  SOURCES flags.cc line_writer.cc log.cc metrics.cc read_gate.cc strand.cc system_memory.cc
          tensor_store.cc
  DEPS sumac_files sumac_memory_budget sumac_plan absl::log_globals absl::log_initialize
       absl::log_sink_registry absl::time CLI11::CLI11 prometheus-cpp::pull)
set_source_files_properties(flags.cc metrics.cc inference_handlers.cc info_handler.cc server.cc
  PROPERTIES COMPILE_DEFINITIONS SUMAC_VERSION="${PROJECT_VERSION}")
if(SUMAC_SANITIZE)
  set_source_files_properties(system_memory.cc PROPERTIES COMPILE_DEFINITIONS SUMAC_SANITIZED)
else()
  # CLI11 runs once, and takes long to optimize.
  set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
endif()

# The messages of the standard services, and of the Open Inference Protocol.
set(protos health.proto reflection.proto ${PROJECT_SOURCE_DIR}/proto/inference/inference.proto)
set(generated reflection.pb.cc reflection.pb.h inference/inference.pb.cc inference/inference.pb.h)
add_custom_command(
  OUTPUT health.pb.cc health.pb.h ${generated}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${PROJECT_SOURCE_DIR}/proto
          --cpp_out=. ${protos}
  DEPENDS ${protos}
  VERBATIM)

sumac_library(sumac_server GRPC
  SOURCES ${generated} access.cc call.cc endpoints.cc describe_handler.cc event_engine.cc file_access.cc goaway.cc housekeeper.cc
          inference_convert.cc inference_handlers.cc info_handler.cc job_runner.cc message_cost.cc
          piece_reader.cc reduce_handlers.cc reflection_handler.cc runtime.cc server.cc
          store_handlers.cc tokens.cc
  DEPS sumac_engine sumac_files sumac_proto sumac_server_parts gRPC::grpc)
target_include_directories(sumac_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Nothing calls the health messages, so in a library the linker would drop them.
sumac_program(sumac-server GRPC SOURCES main.cc health.pb.cc DEPS sumac_server)
