sumac_library(sumac_query
  SOURCES block.cc fortran_args.cc pipe.cc query.cc select.cc sweep_query.cc transpose.cc
  DEPS sumac_chunks sumac_plan sumac_state_format)
