sumac_test(client_test GRPC LABEL client
  SOURCES command_test.cc frozen_server_test.cc library_test.cc text_test.cc
  DEPS sumac_cli sumac_server_process)
add_dependencies(client_test sumac)

# For tests/python/test_restarts.py.
sumac_program(sumac_caller SOURCES caller.cc DEPS sumac_client)
set_target_properties(sumac_caller PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
