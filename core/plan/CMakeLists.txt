sumac_library(sumac_plan SOURCES decoder.cc op_rules.cc plan.cc DEPS sumac_ops)
