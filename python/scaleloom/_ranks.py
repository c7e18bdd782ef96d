"""Starts the processes of a tensor-parallel plan, and coordinates them."""

import contextlib
import io
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from scaleloom._core import Error, take_from_first_rank


def is_started() -> bool:
    """Whether mpirun has started this process."""
    return "OMPI_COMM_WORLD_SIZE" in os.environ


def agree(ranks: int, value: Any) -> Any:
    """Returns rank 0's `value` on every rank. It must be serializable as JSON."""
    return json.loads(take_from_first_rank(ranks, json.dumps(value)))


@contextlib.contextmanager
def speak_as_one() -> Iterator[None]:
    """Silences every rank but 0. Another rank reports an error only if rank 0 has not failed."""
    if os.environ.get("OMPI_COMM_WORLD_RANK", "0") == "0":
        yield
        return
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            yield
    except Exception:
        # Long enough for mpirun to end this rank, if rank 0 has failed.
        time.sleep(3)
        raise


def choose_own_device(name: str) -> str:
    """If `name` has no GPU number, adds this rank's number on its machine."""
    index = os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", "0")
    return f"{name}:{index}" if name in ("cuda", "hip") else name


def start_ranks(count: int, arguments: Sequence[str]) -> NoReturn:
    """Replaces this process with an mpirun of `count` `scaleloom` commands on this machine."""
    mpirun = shutil.which("mpirun")
    if not mpirun:
        raise Error("--tp needs Open MPI's mpirun on the PATH; Debian has it in openmpi-bin")
    # By default mpirun binds each rank to one core when there are two, starving its threads.
    flags = ["--quiet", "--oversubscribe", "--bind-to", "none", "-n", str(count)]
    if os.geteuid() == 0:
        flags.append("--allow-run-as-root")
    # mpirun would take a lone ':' among the arguments for the start of another command.
    start = (
        "import json, sys; from scaleloom._cli import main; sys.exit(main(json.loads(sys.argv[1])))"
    )
    command = [sys.executable, "-P", "-c", start, json.dumps(list(arguments))]
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(mpirun, [mpirun, *flags, *command])
