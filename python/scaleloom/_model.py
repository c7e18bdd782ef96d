"""Generation and perplexity."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import pathlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scaleloom._compile import compile
from scaleloom._core import Error
from scaleloom._greedy import GreedyDecoder
from scaleloom._plan import Session
from scaleloom._text import TextCodec, check_text, read_stop_tokens

_TEXT_FILES = ["*.json", "*.jinja", "merges.txt", "tokenizer.model"]
_WEIGHT_FILES = ["model*.safetensors", "adapter_model.safetensors"]
# Rows of logits in memory at one time.
_SCORED_ROWS = 128


def _list_parts(file: str) -> list[str]:
    """`file`, or each file of the set `name-00001-of-00003.gguf` that it is in."""
    match = re.fullmatch(r"(.*-)\d{5}(-of-(\d{5})\.gguf)", file)
    if not match or int(match[3]) == 0:
        return [file]
    return [f"{match[1]}{part + 1:05}{match[2]}" for part in range(int(match[3]))]


def _locate(name: str | os.PathLike[str], patterns: list[str]) -> pathlib.Path:
    """A path, `owner/model` on Hugging Face, or `owner/model/file.gguf` there."""
    check_text(os.fspath(name), f"the path {os.fspath(name)!a}")
    path = pathlib.Path(name)
    match = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:[/:](.+\.gguf))?", os.fspath(name))
    if path.exists():
        return path
    if (
        not match
        or (path.parent.exists() and not match[2])
        or match[1].endswith((".gguf", ".safetensors", ".json"))
    ):
        raise Error(f"there is no file or folder '{name}'")
    import huggingface_hub  # It is slow to import, and most runs do not need it.

    try:
        if match[2]:
            files = [huggingface_hub.hf_hub_download(match[1], f) for f in _list_parts(match[2])]
            return pathlib.Path(files[0])
        return pathlib.Path(huggingface_hub.snapshot_download(match[1], allow_patterns=patterns))
    except Exception as error:  # The network's errors share no base class.
        reason = str(error).partition("\n")[0]
        raise Error(f"'{name}' is no file or folder, and cannot be downloaded: {reason}") from None


@dataclasses.dataclass
class Sampler:
    """A temperature of 0 takes the most likely token. A `top_k` of 0 keeps all."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None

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
        kept = totals[np.searchsorted(totals, self.top_p * totals[-1])]
        return int(candidates[np.searchsorted(totals, self._random.random() * kept)])


def locate_model(name: str | os.PathLike[str]) -> pathlib.Path:
    return _locate(name, [*_TEXT_FILES, *_WEIGHT_FILES])


class LanguageModel:
    """A folder, a GGUF file or a Hugging Face name, compiled and loaded.

    Further options, such as `target` and `device`, go to `compile`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        tokenizer: str | os.PathLike[str] | None = None,
        threads: int = 0,
        **options: Any,
    ) -> None:
        self.path = locate_model(model)
        self._text_path = self.path if tokenizer is None else _locate(tokenizer, _TEXT_FILES)
        self.plan = compile(self.path, **options)
        if not self.plan.max_context:
            raise Error(f"'{self.path}' is not a language model")
        self.session = self.plan.load(threads=threads)

    @functools.cached_property
    def text(self) -> TextCodec:
        codec = TextCodec.read(self._text_path)
        if self._text_path != self.path:
            codec.stop_tokens |= read_stop_tokens(self.path)
        return codec

    @functools.cached_property
    def _greedy(self) -> GreedyDecoder | None:
        device = self.session.device
        return GreedyDecoder(device, self.plan.results[0].get_shape(1)[1]) if device else None

    def _start_decoding(self, session: Session, sampler: Sampler) -> Callable[[Sequence[int]], int]:
        # A sampler of the caller's own may want all of the logits.
        if type(sampler) is Sampler and sampler.temperature == 0 and self._greedy:
            return self._greedy.start(session, sampler)
        return lambda last: sampler(session(last)[0])

    def generate_tokens(
        self,
        prompt: Sequence[int],
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        stop_tokens: Collection[int] = (),
    ) -> Iterator[int]:
        """Starts a sequence of its own. Ends at a stop token, or when the context is full."""
        if len(prompt) > self.plan.max_context:
            raise Error(
                f"the prompt's {len(prompt)} tokens do not fit the context of "
                f"{self.plan.max_context}; pass a larger --max-context"
            )
        sampler = sampler or Sampler()
        session = self.session.spawn()
        if len(prompt) > 1:
            session.feed(prompt[:-1])
        last, step = prompt[-1:], self._start_decoding(session, sampler)
        for _ in range(min(max_tokens, self.plan.max_context - session.position)):
            last = [step(last)]
            if last[0] in stop_tokens:
                return
            yield last[0]

    def encode_prompt(
        self,
        prompt: str,
        *,
        chat: bool = True,
        system: str | None = None,
        parse_special: bool = False,
    ) -> list[int]:
        """With `chat`, as a user's message, if the model has a chat template.

        The name of a special token in a message stays text, unless `parse_special` is given.
        """
        check_text(prompt, "the prompt")
        if not prompt:
            raise Error("the prompt is empty")
        if system is None and not (chat and self.text.chat_template):
            return self.text.encode(prompt)
        messages = [] if system is None else [{"role": "system", "content": system}]
        return self.text.encode_chat(
            [*messages, {"role": "user", "content": prompt}], parse_special=parse_special
        )

    def generate(
        self,
        prompt: str,
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        *,
        chat: bool = True,
        system: str | None = None,
        parse_special: bool = False,
    ) -> Iterator[str]:
        """Yields the text piece by piece."""
        tokens = self.encode_prompt(prompt, chat=chat, system=system, parse_special=parse_special)
        return self.text.decode(
            self.generate_tokens(tokens, max_tokens, sampler, self.text.stop_tokens), tokens
        )

    def perplexity(self, tokens: Sequence[int], window: int = 512) -> float:
        """Windows do not overlap, and each one's first token is not scored."""
        if min(len(tokens), window) < 2:
            raise Error("perplexity needs a text and a window of at least two tokens")
        losses, session = [], self.session.spawn()
        for begin in range(0, len(tokens), window):
            sequence = tokens[begin : begin + window]
            session.rewind()
            for at in range(0, len(sequence) - 1, _SCORED_ROWS):
                targets = sequence[at + 1 : at + 1 + _SCORED_ROWS]
                logits = session(sequence[at : at + len(targets)])
                if not 0 <= min(targets) <= max(targets) < logits.shape[1]:
                    raise Error("the text has a token that is outside the vocabulary")
                logits -= logits.max(1, keepdims=True)
                totals = np.exp(logits).sum(1, dtype=np.float64)
                losses.append(np.log(totals) - logits[np.arange(len(targets)), targets])
        return float(np.exp(np.concatenate(losses).mean()))
