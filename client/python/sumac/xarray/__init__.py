"""Opens the server's files as a lazy DataArray, whose `.sumac` reduces it where it lies.

sst = sumac.xarray.open(client, ["2020.nc", "2021.nc"], "sst")
sst.sel(time=slice("2020-06", None)).sumac.mean("time", by="time.month")
"""

import importlib.util

if importlib.util.find_spec("xarray") is None:
    raise ModuleNotFoundError("sumac.xarray needs xarray; install sumac[xarray]", name="xarray")

from sumac.xarray._accessor import Accessor
from sumac.xarray._open import open

__all__ = ["Accessor", "open"]
