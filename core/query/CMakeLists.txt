sumac_library(sumac_query
  SOURCES block.cc fortran_args.cc query.cc transpose.cc
  DEPS sumac_plan sumac_state_format)
