"""Finds the most likely token without copying all of the logits from the GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from scaleloom._compile import compile
from scaleloom._device import Device, DeviceArray
from scaleloom._plan import Session

_BLOCK = 256
_MAXIMA = """
func.func @main(%logits: tensor<1x{size}xf32>) -> tensor<{blocks}xf32> {{
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %padded = stablehlo.pad %logits, %least, low = [0, 0], high = [0, {padding}], interior = [0, 0]
      : (tensor<1x{size}xf32>, tensor<f32>) -> tensor<1x{whole}xf32>
  %blocks = stablehlo.reshape %padded : (tensor<1x{whole}xf32>) -> tensor<{blocks}x{block}xf32>
  %maxima = stablehlo.reduce(%blocks init: %least) applies stablehlo.maximum
      across dimensions = [1] : (tensor<{blocks}x{block}xf32>, tensor<f32>) -> tensor<{blocks}xf32>
  return %maxima : tensor<{blocks}xf32>
}}"""


class GreedyDecoder:
    """The GPU finds each block's maximum. The host reads the maxima, then only the best block."""

    def __init__(self, device: Device, vocabulary: int) -> None:
        self._device, self._size, self._blocks = device, vocabulary, -(-vocabulary // _BLOCK)
        whole = self._blocks * _BLOCK
        text = _MAXIMA.format(
            size=vocabulary,
            blocks=self._blocks,
            block=_BLOCK,
            whole=whole,
            padding=whole - vocabulary,
        )
        self._reducer = compile(text, device=device).load(threads=1)

    def start(
        self, session: Session, choose: Callable[[NDArray[np.float32]], int]
    ) -> Callable[[Sequence[int]], int]:
        """A function from one token of the session's sequence to the next."""
        reducer = self._reducer.spawn()
        logits = self._device.empty([1, self._size], np.float32)
        maxima = self._device.empty([self._blocks], np.float32)

        def step(last: Sequence[int]) -> int:
            reducer(session(last, out=logits), out=maxima)
            session.wait()
            first = int(maxima.numpy().argmax()) * _BLOCK
            shape = [min(_BLOCK, self._size - first)]
            block = DeviceArray(self._device, "f32", shape, logits.address + 4 * first, logits)
            return first + choose(block.numpy())

        return step
