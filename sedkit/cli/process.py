"""Settings for the whole process, which are the command line's to make and not a library's."""

import ctypes
import gc
import platform
from typing import Any

import sedkit

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the kernel.

    Otherwise each step faults all its activations in again, which can halve its speed.
    """
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def heavy(name: str) -> Any:
    """`sedkit.NAME`, for a call that runs networks.

    Importing PyTorch makes a great many objects that live for good. Searching them for garbage,
    then and at exit, would take a fifth of a short command.
    """
    keep_freed_memory()
    gc.disable()
    try:
        return getattr(sedkit, name)
    finally:
        gc.freeze()
        gc.enable()
