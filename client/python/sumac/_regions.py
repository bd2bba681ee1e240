"""Files in a server's folder of shared memory, and the arrays that lie in them."""

import contextlib
import mmap
import os
import secrets
import stat
import weakref

import numpy as np

from sumac import _pb as pb
from sumac._types import Array, DType, Shape

# Each takes a file descriptor, of which a process often has 1,024.
MOST_ARRAYS = 256


class Region(mmap.mmap):
    """A file, mapped. It is deleted once nothing refers to it, or by the server if we die."""

    folder: str
    name: str
    address: int

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.name)


def new_region(folder: str, size: int, sparse: bool = False) -> Region:
    """Raises OSError, as when the folder is full. The server allocates a `sparse` one's pages."""
    import fcntl  # Windows has none.

    name = f"sumac-{secrets.token_hex(16)}"
    path = os.path.join(folder, name)
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        # The mapping keeps this lock, which tells the server that we are alive.
        fcntl.flock(file, fcntl.LOCK_SH)
        for_group = stat.S_ISGID | stat.S_IWGRP
        if os.stat(folder).st_mode & for_group == for_group:
            os.fchmod(file, 0o660)
        if sparse:
            os.ftruncate(file, size)
        else:
            _allocate(file, size)
        region = Region(file, size)
    except BaseException:
        os.unlink(path)
        raise
    finally:
        os.close(file)
    region.folder, region.name = folder, name
    region.address = np.frombuffer(region, np.uint8).ctypes.data
    weakref.finalize(region, _delete, path, os.getpid())
    return region


def _allocate(file: int, size: int) -> None:
    """A page that is missing when it is first written would end the process."""
    space = os.fstatvfs(file)
    # Else the attempt would fill the folder before it failed.
    if space.f_blocks and size > space.f_bavail * space.f_frsize:
        raise OSError(f"the folder has no room for {size} bytes")
    os.posix_fallocate(file, 0, size)


def _delete(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError):
            os.unlink(path)


# The regions of the arrays that `new_array` has given.
_arrays: list[weakref.ref[Region]] = []


def new_array(folder: str, shape: Shape, dtype: DType, size: int) -> Array:
    """`size` is its bytes. Raises OSError."""
    if len(_arrays) >= MOST_ARRAYS:
        raise OSError(f"{MOST_ARRAYS} arrays are in shared memory, which is the most")
    region = new_region(folder, size)
    _arrays.append(weakref.ref(region, _arrays.remove))
    return np.ndarray(shape, dtype, region)


def region_of(array: Array) -> Region | None:
    """By its address, so that any view is found, also one that has been a PyTorch tensor."""
    if not _arrays or not array.size or not array.dtype.isnative:
        return None
    address = array.ctypes.data
    for reference in _arrays.copy():
        region = reference()
        if region is not None and 0 <= address - region.address < len(region):
            return region
    return None


def describe_place(array: Array, region: Region) -> pb.SharedElements:
    offset = array.ctypes.data - region.address
    return pb.SharedElements(region=region.name, offset=offset, strides=array.strides)
