sumac_library(sumac_phase_clock SOURCES phase_clock.cc DEPS sumac_tensor)
