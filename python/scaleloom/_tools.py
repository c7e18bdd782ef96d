"""Entry points that pip installs as commands. Each runs a C++ tool inside the package."""

import os
import sys
from typing import NoReturn


def _become(tool: str) -> NoReturn:
    # sl-weights looks for `scaleloom` on the PATH, and the environment may not be active.
    scripts = os.path.dirname(os.path.abspath(sys.argv[0]))
    os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
    os.execv(os.path.join(os.path.dirname(__file__), "bin", tool), [tool, *sys.argv[1:]])


def compile() -> NoReturn:
    _become("sl-compile")


def interpret() -> NoReturn:
    _become("sl-interpret")


def opt() -> NoReturn:
    _become("sl-opt")


def run() -> NoReturn:
    _become("sl-run")


def weights() -> NoReturn:
    _become("sl-weights")
