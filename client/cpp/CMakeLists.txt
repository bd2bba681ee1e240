sumac_library(sumac_client GRPC
  SOURCES accumulators.cc catalog.cc channel.cc connection.cc inputs.cc loan.cc pieces.cc reduce.cc regions.cc
          rpc.cc streams.cc target.cc
  DEPS sumac_proto utf8_range::utf8_validity)
add_library(sumac::client ALIAS sumac_client)
