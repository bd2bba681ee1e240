# What the Python tests need. ./run installs it into .env/python, away from the C++ libraries,
# whose versions Python packages would pin.
name: sumac-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytest
  - pytest-xdist
  - numpy>=2
  - ml_dtypes
  - safetensors
  - huggingface_hub
  - pyyaml
  - dnslib
  - tblib
  - pip
  # The Python client: what it needs, what it can use, and what builds it.
  - grpcio
  - protobuf
  - dask-core
  - distributed
  - tqdm
  - grpcio-tools
  - hatchling
  # Whose objects the client takes as inputs.
  - pandas
  - polars
  - pyarrow-core
  - pytorch-cpu
  - scipy
  - xarray
  - matplotlib-base
  # What writes the files that the tests read, and an S3 server to read them from.
  - zarr>=3
  - netcdf4
  - h5py
  - hdf5plugin
  - minio-server
  # For mypy, which reads this environment.
  - types-protobuf
  - types-tqdm
