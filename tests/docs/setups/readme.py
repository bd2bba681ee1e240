"""The files that README.md speaks of."""

import numpy as np
import xarray
import zarr
from safetensors.numpy import save_file

np.save("field.npy", [[1.0, np.nan], [3.0, 4.0]])
zarr.create_array("field.zarr", data=np.array([[1.0, 2.0], [3.0, 6.0]]))
save_file({"wte.weight": np.eye(3, dtype=np.float32)}, "model.safetensors")
for year in 2020, 2021:
    xarray.Dataset({"sst": (("time", "x"), [[1.0, np.nan]])}).to_netcdf(f"{year}.nc")
