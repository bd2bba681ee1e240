"""The Zarr array that docs/shared-memory.md reads."""

import numpy as np
import zarr

zarr.create_array("field.zarr", data=np.array([[1.0, 2.0], [3.0, 6.0]]))
