"""Stamps: values that change when a file does, and that cost less than reading it."""

from __future__ import annotations

import dataclasses
import os

from scaleloom import _core


def stamp_file(path: str | None) -> tuple[int, ...] | None:
    if not path or not os.path.exists(path):
        return None
    stat = os.stat(path)
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


@dataclasses.dataclass(frozen=True)
class CheckpointStamp:
    """The stamps of a checkpoint's files. It does not depend on how their paths are spelled."""

    files: tuple[str, ...] = dataclasses.field(compare=False, repr=False)
    stamps: tuple[tuple[int, ...] | None, ...]

    def is_current(self) -> bool:
        """Whether none of `files` has changed. Unlike a new stamp, this reads no header."""
        return tuple(map(stamp_file, self.files)) == self.stamps


def stamp_checkpoint(checkpoint: str) -> CheckpointStamp | None:
    """Reads the checkpoint's headers to list its files. None if they cannot be read."""
    try:
        files = tuple(_core.list_checkpoint_files(checkpoint) if checkpoint else ())
        return CheckpointStamp(files, tuple(map(stamp_file, files)))
    except (_core.Error, OSError):
        return None
