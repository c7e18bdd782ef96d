"""Choosing tokens, and ending a text."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from scaleloom._core import Error


@dataclasses.dataclass
class Sampler:
    """A temperature of 0 takes the most likely token. A `top_k` of 0 keeps all.

    The filters run in transformers' order: the penalty, which applies once to each token of the
    prompt or the reply; the temperature; top-k; top-p; and min-p, a share of the best token's
    probability.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None
    min_p: float = 0.0
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        if not (
            self.temperature >= 0
            and self.top_k >= 0
            and 0 < self.top_p <= 1
            and (self.seed or 0) >= 0
        ):
            raise Error(
                "the temperature, top-k and seed cannot be negative, and top-p is in (0, 1]"
            )
        if not (0 <= self.min_p <= 1 and 0 < self.repetition_penalty < math.inf):
            raise Error("min-p is in [0, 1], and the repetition penalty is positive")
        self._random = np.random.default_rng(self.seed)

    def __call__(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise Error("the model's logits are not finite; check its weights with sl-weights lint")
        if self.temperature == 0:
            return best
        weights = np.exp((logits.astype(np.float64) - logits[best]) / self.temperature)
        # The rest are too unlikely to be worth sorting.
        candidates = np.flatnonzero(weights > 1e-9)
        candidates = candidates[np.argsort(-weights[candidates])][: self.top_k or None]
        totals = weights[candidates].cumsum()
        last = np.searchsorted(totals, self.top_p * totals[-1])
        kept = totals[min(last, np.count_nonzero(weights[candidates] >= self.min_p) - 1)]
        return int(candidates[np.searchsorted(totals, self._random.random() * kept)])


def choose_token(sampler: Sampler, logits: NDArray[np.float32], seen: Sequence[int]) -> int:
    """Penalizes `seen` tokens in `logits`, in place, and samples. `sampler` is any callable."""
    if (penalty := getattr(sampler, "repetition_penalty", 1)) != 1:
        repeated = logits[seen]
        logits[seen] = np.where(repeated > 0, repeated / penalty, repeated * penalty)
    return sampler(logits)


class StopFilter:
    """Passes on text up to the first stop string, and holds back what may be the start of one."""

    def __init__(self, stop: str | Iterable[str]) -> None:
        self._stops = [stop] if isinstance(stop, str) else list(stop)
        if "" in self._stops:
            raise Error("a stop string is empty")
        self.has_stopped, self.held = False, ""

    def push(self, piece: str) -> str:
        text = self.held + piece
        if found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.has_stopped, self.held = True, ""
            return text[: min(found)]
        starts = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self._stops))
        end = next(starts, len(text))
        self.held = text[end:]
        return text[:end]

    def cut(self, pieces: Iterable[str]) -> Iterator[str]:
        """Filters a whole stream. It reads no piece after a stop string, so generation ends."""
        for piece in pieces:
            if text := self.push(piece):
                yield text
            if self.has_stopped:
                return
        if self.held:
            yield self.held
