find_package(prometheus-cpp CONFIG REQUIRED)

# The parts that know nothing of gRPC, which ThreadSanitizer can follow.
sumac_library(sumac_server_parts
  SOURCES access/callers_file.cc admission/call_memory.cc admission/read_gate.cc
          admission/system_memory.cc flags.cc shared/named_regions.cc shared/private_folder.cc
          shared/region.cc shared/shared_folder.cc shared/shared_memory.cc store/tensor_store.cc
          store/turnstile.cc telemetry/call_record.cc telemetry/line_writer.cc telemetry/log.cc
          telemetry/metrics.cc telemetry/process_use.cc transport/strand.cc
  DEPS sumac_memory_budget sumac_plan sumac_storage absl::log_globals absl::log_initialize
       absl::log_sink_registry absl::time CLI11::CLI11 nlohmann_json::nlohmann_json
       prometheus-cpp::pull)
set_source_files_properties(
  flags.cc handlers/inference_handlers.cc handlers/info_handler.cc server.cc telemetry/metrics.cc
  PROPERTIES COMPILE_DEFINITIONS SUMAC_VERSION="${PROJECT_VERSION}")
if(NOT SUMAC_SANITIZE)
  # CLI11 runs once, and takes long to optimize.
  set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -Og SKIP_PRECOMPILE_HEADERS ON)
endif()
if(SUMAC_CORE_ONLY)
  return()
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
# Generated files share the names of their tables.
set_source_files_properties(health.pb.cc ${generated} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

sumac_library(sumac_server GRPC
  SOURCES ${generated} housekeeper.cc runtime.cc server.cc
          access/access.cc access/grant.cc access/tokens.cc
          handlers/accumulator_handlers.cc handlers/contribute_handler.cc
          handlers/describe_handler.cc handlers/file_access.cc handlers/inference_convert.cc
          handlers/inference_handlers.cc handlers/info_handler.cc handlers/intake.cc
          handlers/job_runner.cc handlers/reduce_handlers.cc handlers/reflection_handler.cc
          handlers/state_handlers.cc handlers/store_handlers.cc handlers/store_messages.cc
          shared/shared_input.cc shared/shared_output.cc
          store/accumulation.cc store/export_format.cc store/question.cc
          transport/call.cc transport/endpoints.cc transport/event_engine.cc transport/goaway.cc
          transport/message_cost.cc transport/piece_reader.cc transport/piece_source.cc
          transport/piece_writer.cc
  DEPS sumac_engine sumac_formats sumac_mounts sumac_proto sumac_server_parts gRPC::grpc)
target_include_directories(sumac_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Nothing calls the health messages, so in a library the linker would drop them.
sumac_program(sumac-server GRPC SOURCES main.cc health.pb.cc DEPS sumac_server)
