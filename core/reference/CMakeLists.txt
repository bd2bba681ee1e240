sumac_library(sumac_reference_solver SOURCES case.cc compare.cc elements.cc solve.cc DEPS sumac_ops)
