sumac_library(sumac_query
  SOURCES block.cc fortran_args.cc query.cc select.cc transpose.cc
  DEPS sumac_chunks sumac_plan sumac_state_format)
