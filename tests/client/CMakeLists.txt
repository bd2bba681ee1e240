sumac_test(client_test GRPC LABEL client
  SOURCES command_test.cc frozen_server_test.cc library_test.cc text_test.cc
  DEPS sumac_cli sumac_server_process)
add_dependencies(client_test sumac)
