sumac_library(sumac_client GRPC
  SOURCES catalog.cc channel.cc connection.cc inputs.cc reduce.cc rpc.cc streams.cc target.cc
  DEPS sumac_proto utf8_range::utf8_validity)
add_library(sumac::client ALIAS sumac_client)
