sumac_library(sumac_reference SOURCES random_case.cc random_sweep.cc DEPS sumac_reference_solver)
sumac_library(sumac_known_cases TEST SOURCES known_cases.cc DEPS sumac_reference)
