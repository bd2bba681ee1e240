# The toolchain and libraries that ./run installs into .env/build.
name: sumac
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  # An old C library, so that the programs also run on older systems.
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - prometheus-cpp=1.3
  - libhwy=1.4
  - cli11=2
  - nlohmann_json=3
  - hdrhistogram-c
  - libzip=1
  - zlib
  - libdeflate
  - zstd
  - lz4-c
  - blosc=1
  - hdf5=2.2
  - libcurl
  - pugixml
  - gtest=1.18
  - benchmark=1.9
  - grpcurl
