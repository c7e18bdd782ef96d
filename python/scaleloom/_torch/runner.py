"""Calls a program's plan on PyTorch's tensors."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from scaleloom._core import Error
from scaleloom._device import DeviceArray
from scaleloom._plan import Session
from scaleloom._torch.importer import Argument, Program
from scaleloom._torch.ir import Size
from scaleloom._torch.sizes import evaluate, substitute
from scaleloom._torch.tensors import to_array, to_tensor
from scaleloom._torch.watch import fingerprint


class CheckError(Error, IndexError):
    """A check that PyTorch would also have failed, such as that of an index."""


@dataclasses.dataclass
class _Packed:
    session: Session
    fingerprints: list[object]
    # Each removes this entry when its weight is freed.
    references: list[Any]


class Runner:
    """Keeps a session for each set of weights, since modules of one class share their graph."""

    def __init__(
        self, program: Program, weights: Collection[int], load: Callable[..., Session]
    ) -> None:
        self.program, self._load = program, load
        taken = {argument.index for argument in program.arguments}
        self._weights = [i for i in sorted(weights) if i in taken]
        self._others = [a for a in program.arguments if a.index not in weights]
        self._packed: dict[tuple[object, ...], _Packed] = {}
        # How often each weight has been seen to change.
        self.changes = dict.fromkeys(self._weights, 0)

    def pack(self, inputs: Sequence[Any]) -> Session | None:
        """Returns a session with these weights, and packs them only if they are new or changed.

        Returns None if a weight that the program assumes to be all zeros no longer is.
        """
        watched = [*self._weights, *self.program.zeros]
        tensors = [inputs[index] for index in watched]
        key = tuple([(tensor.const_data_ptr(), tensor.stride()) for tensor in tensors])
        fingerprints = list(map(fingerprint, tensors))
        if packed := self._packed.get(key):
            if packed.fingerprints == fingerprints:
                return packed.session
            for index, old, new in zip(
                self._weights, packed.fingerprints, fingerprints, strict=False
            ):
                self.changes[index] += old != new
            del self._packed[key], packed
        if any(inputs[index].any() for index in self.program.zeros):
            return None
        dense = [inputs[index].detach().cpu().contiguous() for index in self._weights]
        session = self._load(*map(to_array, dense))
        forget = functools.partial(self._packed.pop, key)
        references = [weakref.ref(tensor.untyped_storage(), forget) for tensor in tensors]
        self._packed[key] = _Packed(session, fingerprints, references)
        return session

    def run(self, session: Session, inputs: Sequence[Any], sizes: dict[Size, int]) -> list[Any]:
        # `given` keeps alive the tensors that the arrays below point into.
        given = [_gather(argument, inputs, sizes) for argument in self._others]
        device = next((x.device for x in given if x.device.type != "cpu"), None)
        if device is not None:
            session.stream = torch.cuda.current_stream(device)
        arrays = session(*(to_array(x) if x.is_cpu else x.detach() for x in given))
        arrays = list(arrays) if isinstance(arrays, tuple) else [arrays]
        if self.program.faults:
            flags = arrays.pop()
            failed = np.flatnonzero(flags.numpy() if isinstance(flags, DeviceArray) else flags)
            if failed.size:
                raise CheckError(self.program.faults[failed[0]])
        results = []
        for array, (dtype, order) in zip(arrays, self.program.results, strict=True):
            is_on_gpu = isinstance(array, DeviceArray)
            result = torch.from_dlpack(array).view(dtype) if is_on_gpu else to_tensor(array, dtype)
            results.append(result.permute(order) if order else result)
        return results


def _gather(argument: Argument, inputs: Sequence[Any], sizes: dict[Size, int]) -> torch.Tensor:
    if argument.index is not None:
        return inputs[argument.index].resolve_neg().contiguous()
    if argument.value.element == "f64":
        return torch.tensor(float(substitute(argument.size, sizes)), dtype=torch.float64)
    size = evaluate(argument.size, sizes)
    return torch.empty(size, dtype=torch.int8) if argument.value.rank else torch.tensor(size)
