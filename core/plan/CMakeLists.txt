sumac_library(sumac_plan
  SOURCES decoder.cc op_rules.cc plan.cc sweep_checks.cc sweep_plan.cc
  DEPS sumac_ops)
