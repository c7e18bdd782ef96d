"""Finding pip's cuDNN, and saying when a plan does without one."""

import os
import pathlib
import sys
import warnings

from scaleloom import _core


def offer_installed_cudnn() -> None:
    """Only the interpreter knows all of the places that it imports from."""
    for packages in filter(None, sys.path):
        folder = pathlib.Path(packages, "nvidia", "cudnn", "lib")
        if os.path.isdir(folder):
            _core.add_cudnn_folder(os.fsencode(folder))


def warn_of_backup(model: _core.Model) -> None:
    while warning := model.take_warning():
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
