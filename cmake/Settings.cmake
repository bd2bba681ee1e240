# Compiler settings that hold for every target.

if(NOT CMAKE_BUILD_TYPE AND NOT SUMAC_SANITIZE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# -O3 pays only in the kernels, which ask for it.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Huge pages make the compiler a quarter faster.
set(launcher env GLIBC_TUNABLES=glibc.malloc.hugetlb=1)
find_program(SUMAC_CCACHE ccache)
if(SUMAC_CCACHE)
  # These let ccache work with precompiled headers, and across checkouts.
  list(APPEND launcher CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
       CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_PCH_EXTSUM=1
       ${SUMAC_CCACHE})
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>)
endif()
set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher})

# A prebuilt Abseil does not link without NDEBUG.
add_compile_definitions(NDEBUG)
# No contraction: the same request must give the same bits wherever a step is inlined.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror=switch;-Wno-missing-field-initializers;-ffp-contract=off>")

# For loops that wait for memory: the baseline and AVX2 are all the targets that they need.
set(sumac_memory_bound_simd
    "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_NEON_WITHOUT_AES|HWY_EMU128)")

if(SUMAC_SANITIZE)
  if(SUMAC_SANITIZE STREQUAL "address")
    set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all
                 -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
  elseif(SUMAC_SANITIZE STREQUAL "thread")
    set(sanitize -fsanitize=thread)
  else()
    message(FATAL_ERROR "SUMAC_SANITIZE is '${SUMAC_SANITIZE}'; use address or thread")
  endif()
  add_link_options(${sanitize})
  # Abseil changes its layout when it sees a sanitizer, and the prebuilt one saw none. So the
  # compiler's macros go, and our code asks for SUMAC_SANITIZED.
  list(APPEND sanitize -O1 -g1 -fno-omit-frame-pointer
       -U__has_feature -U__SANITIZE_ADDRESS__ -U__SANITIZE_THREAD__ -DSUMAC_SANITIZED)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # Clang's own headers cannot do without the macro.
    list(APPEND sanitize "-D__has_feature(x)=0" -Wno-builtin-macro-redefined)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitize}>")
endif()
