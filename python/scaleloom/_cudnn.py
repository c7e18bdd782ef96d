"""Finds a cuDNN that pip installed, and warns when a plan runs its backup kernels instead."""

import os
import pathlib
import sys
import warnings

from scaleloom import _core


def offer_installed_cudnn() -> None:
    """Tells the runtime where pip may have put cuDNN, since only Python knows `sys.path`."""
    for packages in filter(None, sys.path):
        folder = pathlib.Path(packages, "nvidia", "cudnn", "lib")
        if os.path.isdir(folder):
            _core.add_cudnn_folder(os.fsencode(folder))


def warn_of_backup(model: _core.Model) -> None:
    while warning := model.take_warning():
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
