# What ./run bench jobs needs, and measures Sumac against. It installs them into .env/jobs.
name: sumac-jobs
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy>=2
  - ml_dtypes
  - grpcio
  - grpcio-tools
  - protobuf
  - safetensors
  - pytorch-cpu
  - xarray
  - flox
  - numbagg
  - numba
  - dask-core
  - netcdf4
  - zarr>=3
  - cdo
  - tensorstore
