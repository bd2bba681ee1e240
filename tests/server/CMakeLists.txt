sumac_test(server_test LABEL server SOURCES admission_test.cc parts_test.cc
  DEPS sumac_engine sumac_server_parts)

if(NOT SUMAC_CORE_ONLY)
  sumac_test(event_engine_test LABEL server SOURCES event_engine_test.cc DEPS sumac_server)
endif()
