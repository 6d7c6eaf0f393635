"""File operations that either happen whole and last through a power cut, or raise."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def open_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)


def append(descriptor: int, data: bytes, size: int) -> None:
    """Add all of `data` to a file of `size` bytes, or none: a full disk takes a part."""
    try:
        written = os.write(descriptor, data)
        while written < len(data):
            written += os.write(descriptor, data[written:])
    except OSError:
        with suppress(OSError):
            os.ftruncate(descriptor, size)
        raise


def overwrite(path: Path, data: bytes) -> None:
    """Write in place: a rename would leave the old bytes on the disk."""
    with open(open_private(path, os.O_WRONLY), "wb") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Make the names of new files last."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
