"""The files that docs/datasets.md speaks of."""

import numpy as np
import xarray

encoding = {"dtype": "i2", "_FillValue": -32767, "scale_factor": 0.5, "add_offset": 273.0}
encoding |= {"zlib": True, "chunksizes": (1, 2, 2)}
for year, days in (2020, 366), (2021, 365):
    sst = np.tile([[281, 282], [283, np.nan]], (days, 1, 1))
    sst[::2, 1, 0] = 284
    if year == 2020:
        sst[-1, 1, 0] = 282.5
    dataset = xarray.Dataset({"sst": (("time", "lat", "lon"), sst, {"units": "K"})})
    dataset.to_netcdf(f"{year}.nc", encoding={"sst": encoding})
