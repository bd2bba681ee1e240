# What makes the two wheels of `./run package`.
name: sumac-wheels
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - wheel
  - hatchling
  - grpcio-tools
