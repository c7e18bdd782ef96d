"""What each linear layer of a model reads, gathered one layer at a time."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaleloom import _core
from scaleloom._compile import compile, import_compiler
from scaleloom._quantize.gptq import Floats, Hessian

WINDOW = 512


class Inputs:
    """What is gathered about one input, for all the weights that read it."""

    def __init__(self, weights: Sequence[str]) -> None:
        # A `*` stands for each expert's number. Slices of one stored weight are that weight.
        self.weights = list(dict.fromkeys(name.partition("[")[0] for name in weights))
        self.amax = 0.0
        self._hessian: Hessian | None = None
        # Hundreds of experts' Hessians would outweigh the layer, so their rows are kept.
        self._routed: list[tuple[Floats, NDArray[np.int32]]] = []

    def add(self, rows: Floats, ids: NDArray[np.int32] | None) -> None:
        if not np.isfinite(amax := float(np.abs(rows).max())):
            raise _core.Error(f"the input of '{self.weights[0]}' is not finite on this text")
        self.amax = max(self.amax, amax)
        if ids is not None:
            self._routed.append((rows, ids))
            return
        self._hessian = self._hessian or Hessian(rows.shape[-1])
        self._hessian.add(rows)

    def get_hessian(self, expert: int) -> Hessian:
        if self._hessian:
            return self._hessian
        hessian = Hessian(self._routed[0][0].shape[-1])
        # The rows are for each token, or for each of its experts.
        chosen = [rows[np.nonzero(ids == expert)[: rows.ndim - 1]] for rows, ids in self._routed]
        hessian.add(np.concatenate(chosen))
        return hessian


class Calibration:
    """Runs the unquantized model. Only one layer's weights are loaded at a time."""

    def __init__(self, path: pathlib.Path, tokens: Sequence[int], threads: int) -> None:
        context, self._stages = import_compiler().list_stages(str(path.absolute()))
        self._size, self._threads = min(context, WINDOW), threads
        self._windows = [tokens[at : at + self._size] for at in range(0, len(tokens), self._size)]

    def list_weights(self) -> list[str]:
        """The weights whose inputs `run` gathers, named as in `Inputs.weights`."""
        return [
            name for *_, taps in self._stages for tap in taps for name in Inputs(tap[0]).weights
        ]

    def run(self) -> Iterator[Inputs]:
        windows: list[dict[int, Any]] = [{0: tokens} for tokens in self._windows]
        for index, (text, arguments, results, taps) in enumerate(self._stages):
            needed = {value for later in self._stages[index + 1 :] for value in later[1]}
            gathered = [Inputs(weights) for weights, _, _ in taps]
            session = compile(text, max_context=self._size, max_m=self._size).load(
                threads=self._threads
            )
            for values in windows:
                session.rewind()
                given = session(*(values[value] for value in arguments))
                values.update(zip(results, given if len(results) > 1 else [given], strict=True))
                for inputs, (_, rows, ids) in zip(gathered, taps, strict=True):
                    inputs.add(values[rows], None if ids is None else values[ids])
                for value in values.keys() - needed:
                    del values[value]
            del session
            while gathered:
                yield gathered.pop()
