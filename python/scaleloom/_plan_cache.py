"""Plans of language models, kept between processes so that a model compiles once."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import pathlib
import shutil
import warnings
from collections.abc import Sequence

from scaleloom import _core
from scaleloom._stamps import stamp_file

# Beyond this many, the least recently used plans are deleted. Most take under a megabyte.
_MAX_PLANS = 64
_SUFFIX = ".plan"


def _find_folder() -> pathlib.Path | None:
    if (given := os.environ.get("SCALELOOM_PLAN_CACHE")) is not None:
        return pathlib.Path(given) if given else None
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return pathlib.Path(caches, "scaleloom", "plans") if os.path.isabs(caches) else None


def _read_processor_features() -> str:
    """The target `host` depends on these, and different machines may share a home folder."""
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


@dataclasses.dataclass(frozen=True)
class CacheEntry:
    """A file with a line of JSON for the compiler's warnings, and then the plan."""

    _path: pathlib.Path

    @staticmethod
    def locate(checkpoint: str, facts: object, files: Sequence[str]) -> CacheEntry | None:
        """The entry for a plan that depends on `facts` and `files`. None if the cache is off."""
        if not (folder := _find_folder()):
            return None
        ptxas = [shutil.which("ptxas"), f"{os.getenv('CUDA_HOME', '/usr/local/cuda')}/bin/ptxas"]
        others = [stamp_file(file) for file in (*files, *ptxas)]
        # A plan records its checkpoint's path with links resolved, so the key must too.
        key = ascii((os.path.realpath(checkpoint), facts, others, _read_processor_features()))
        return CacheEntry(folder / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX))

    def read(self) -> tuple[_core.Plan, str] | None:
        """None if the file is missing or damaged."""
        try:
            with self._path.open("rb") as file:
                # A plan holds code, so another user's is not run.
                if os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                diagnostics = str(json.loads(file.readline()))
                plan = _core.Plan.parse(file.read())
        except (OSError, ValueError, _core.Error):
            return None
        with contextlib.suppress(OSError):
            self._path.touch()
        return plan, diagnostics

    def write(self, plan: bytes, diagnostics: str) -> None:
        folder = self._path.parent
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _core.write_file(str(self._path), json.dumps(diagnostics).encode() + b"\n" + plan, [])
        except (OSError, _core.Error) as error:
            warnings.warn(
                f"the plan cannot be kept, so each run compiles it again: {error}; "
                "set SCALELOOM_PLAN_CACHE to another folder, or to nothing",
                stacklevel=4,
            )
            return
        # Another process may be removing the same files.
        with contextlib.suppress(OSError):
            plans = sorted(folder.glob("?" * 64 + _SUFFIX), key=os.path.getmtime)
            for old in plans[:-_MAX_PLANS]:
                old.unlink()
