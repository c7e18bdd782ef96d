"""Stamps: values that change when a file does, and that cost less than reading it."""

from __future__ import annotations

import os

from scaleloom import _core


def stamp_file(path: str | None) -> tuple[int, ...] | None:
    if not path or not os.path.exists(path):
        return None
    stat = os.stat(path)
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def stamp_checkpoint(checkpoint: str) -> tuple[object, ...] | None:
    """What changes with a checkpoint's files; None if they cannot be read."""
    try:
        files = _core.list_checkpoint_files(checkpoint) if checkpoint else []
        stats = [os.stat(file) for file in files if os.path.exists(file)]
    except (_core.Error, OSError):
        return None
    return tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
