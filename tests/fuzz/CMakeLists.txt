# Other builds only compile a fuzzer, which keeps it in step with the code that it calls.
function(sumac_fuzzer name library)
  if(SUMAC_FUZZ)
    sumac_program(sumac_${name}_fuzzer SOURCES ${name}_fuzzer.cc DEPS ${library})
    target_link_options(sumac_${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    sumac_library(sumac_${name}_fuzzer SOURCES ${name}_fuzzer.cc DEPS ${library})
  endif()
endfunction()

sumac_fuzzer(codec sumac_codecs)
sumac_fuzzer(file sumac_formats)
sumac_fuzzer(state sumac_states)
