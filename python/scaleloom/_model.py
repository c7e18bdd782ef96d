"""Finds and loads a language model, generates text with it, and measures its perplexity."""

from __future__ import annotations

import functools
import math
import os
import pathlib
import re
import warnings
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast, overload

import numpy as np
from numpy.typing import NDArray

from scaleloom._batching import generate_together, restart
from scaleloom._compile import compile
from scaleloom._core import Error
from scaleloom._greedy import GreedyDecoder
from scaleloom._plan import Session
from scaleloom._sampling import Sampler, StopFilter, choose_token
from scaleloom._text import TextCodec, check_text, read_stop_tokens

_TEXT_FILES = ["*.json", "*.jinja", "merges.txt", "tokenizer.model"]
_WEIGHT_FILES = ["model*.safetensors", "adapter_model.safetensors"]
# Rows of logits in memory at one time.
_SCORED_ROWS = 128

# A text, or messages that each have a `role` and a `content`.
Prompt: TypeAlias = str | Sequence[Mapping[str, str]]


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


def locate_model(name: str | os.PathLike[str]) -> pathlib.Path:
    return _locate(name, [*_TEXT_FILES, *_WEIGHT_FILES])


def locate_tokenizer(name: str | os.PathLike[str]) -> pathlib.Path:
    return _locate(name, _TEXT_FILES)


class Comparison(NamedTuple):
    """How a model compares with a baseline, over the tokens of a text."""

    perplexity: float
    baseline_perplexity: float
    # The mean of KL(baseline || model), in nats; and how often both rank the same token first.
    # They are None if the vocabularies differ.
    kl_divergence: float | None
    top_agreement: float | None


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
        self._text_path = self.path if tokenizer is None else locate_tokenizer(tokenizer)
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
        """A function from the tokens so far to the next. The session holds all but their last."""
        # A sampler of the caller's own may want all of the logits.
        if (
            type(sampler) is Sampler
            and (sampler.temperature, sampler.repetition_penalty) == (0, 1)
            and self._greedy
        ):
            step = self._greedy.start(session, sampler)
            return lambda tokens: step(tokens[-1:])
        return lambda tokens: choose_token(sampler, session(tokens[-1:])[0], tokens)

    def _check_fit(self, prompt: Sequence[int], name: str = "the prompt's") -> None:
        if len(prompt) > self.plan.max_context:
            raise Error(
                f"{name} {len(prompt)} tokens do not fit the context of "
                f"{self.plan.max_context}; pass a larger --max-context"
            )

    def _extend(
        self,
        session: Session,
        tokens: list[int],
        max_tokens: int,
        sampler: Sampler,
        stop_tokens: Collection[int],
    ) -> Iterator[int]:
        """Yields new tokens and appends them to `tokens`, of which the session holds a prefix."""
        if unseen := tokens[session.position : -1]:
            session.feed(unseen)
        step = self._start_decoding(session, sampler)
        for _ in range(min(max_tokens, self.plan.max_context - session.position)):
            tokens.append(step(tokens))
            if tokens[-1] in stop_tokens:
                return
            yield tokens[-1]

    def generate_tokens(
        self,
        prompt: Sequence[int],
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        stop_tokens: Collection[int] = (),
    ) -> Iterator[int]:
        """Starts a sequence of its own. Ends at a stop token, or when the context is full."""
        self._check_fit(prompt)
        yield from self._extend(
            self.session.spawn(), list(prompt), max_tokens, sampler or Sampler(), stop_tokens
        )

    def generate_many_tokens(
        self,
        prompts: Sequence[Sequence[int]],
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        stop_tokens: Collection[int] = (),
        ended: Container[int] = (),
    ) -> Iterator[tuple[int, int]]:
        """Yields a prompt's index and its next token. To end a reply, put its index in `ended`.

        Up to `max_sequences` prompts run at once. Each starts from the sampler's seed.
        """
        for index, prompt in enumerate(prompts):
            self._check_fit(prompt, f"prompt {index}'s")
            if len(prompt) == 0:
                raise Error(f"prompt {index} is empty")
        sampler = sampler or Sampler()
        if self.plan.max_sequences:
            yield from generate_together(
                self.plan, self.session.spawn(), prompts, max_tokens, sampler, stop_tokens, ended
            )
            return
        if len(prompts) > 1:
            warnings.warn(
                "the prompts run one after another; load the model with max_sequences= to run "
                "them together",
                stacklevel=2,
            )
        for index, prompt in enumerate(prompts):
            for token in self.generate_tokens(prompt, max_tokens, restart(sampler), stop_tokens):
                yield index, token
                if index in ended:
                    break

    def encode_prompt(
        self,
        prompt: Prompt,
        *,
        chat: bool = True,
        system: str | None = None,
        parse_special: bool = False,
    ) -> list[int]:
        """With `chat`, a text becomes a user's message, if the model has a chat template.

        The name of a special token in a message stays text, unless `parse_special` is given.
        """
        check_text(prompt, "the prompt")
        if not prompt:
            raise Error("the prompt is empty")
        if isinstance(prompt, str):
            if system is None and not (chat and self.text.chat_template):
                return self.text.encode(prompt)
            prompt = [{"role": "user", "content": prompt}]
        elif not chat:
            raise Error("messages need the chat template, which chat=False leaves out")
        if not all(isinstance(message, Mapping) and "role" in message for message in prompt):
            raise Error("a prompt is a text, or a list of messages that each have a 'role'")
        messages = [] if system is None else [{"role": "system", "content": system}]
        return self.text.encode_chat([*messages, *prompt], parse_special=parse_special)

    @overload
    def generate(
        self, prompt: Prompt, max_tokens: int = ..., sampler: Sampler | None = ..., **options: Any
    ) -> Iterator[str]: ...

    @overload
    def generate(
        self,
        prompt: Sequence[Prompt],
        max_tokens: int = ...,
        sampler: Sampler | None = ...,
        **options: Any,
    ) -> list[str]: ...

    def generate(
        self,
        prompt: Prompt | Sequence[Prompt],
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        *,
        stop: str | Collection[str] = (),
        **options: Any,
    ) -> Iterator[str] | list[str]:
        """Yields the reply to a text or to messages piece by piece; or for a list of those,
        returns every reply. A reply ends before any `stop` string.

        The options are those of `encode_prompt`.
        """
        if isinstance(prompt, str) or any(isinstance(item, Mapping) for item in prompt):
            tokens = self.encode_prompt(cast(Prompt, prompt), **options)
            reply = self.generate_tokens(tokens, max_tokens, sampler, self.text.stop_tokens)
            return StopFilter(stop).cut(self.text.decode(reply, tokens))
        prompts = [self.encode_prompt(each, **options) for each in cast(Iterable[Prompt], prompt)]
        decoders = list(map(self.text.start_decoding, prompts))
        filters, replies, ended = (
            [StopFilter(stop) for _ in prompts],
            [""] * len(prompts),
            set[int](),
        )
        for index, token in self.generate_many_tokens(
            prompts, max_tokens, sampler, self.text.stop_tokens, ended
        ):
            replies[index] += filters[index].push(decoders[index](token) or "")
            if filters[index].has_stopped:
                ended.add(index)
        return [reply + rest.held for reply, rest in zip(replies, filters, strict=True)]

    def _score(
        self, tokens: Sequence[int], window: int
    ) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float64]]]:
        """Yields rows of next-token log-probabilities, a few at a time, and each row's loss."""
        if min(len(tokens), window) < 2:
            raise Error("perplexity needs a text and a window of at least two tokens")
        session = self.session.spawn()
        for begin in range(0, len(tokens), window):
            sequence = tokens[begin : begin + window]
            session.rewind()
            for at in range(0, len(sequence) - 1, _SCORED_ROWS):
                targets = sequence[at + 1 : at + 1 + _SCORED_ROWS]
                logits = session(sequence[at : at + len(targets)])
                if not 0 <= min(targets) <= max(targets) < logits.shape[1]:
                    raise Error("the text has a token that is outside the vocabulary")
                logits -= logits.max(1, keepdims=True)
                totals = np.log(np.exp(logits).sum(1, dtype=np.float64))
                losses = totals - logits[np.arange(len(targets)), targets]
                logits -= totals[:, None].astype(np.float32)
                yield logits, losses

    def perplexity(self, tokens: Sequence[int], window: int = 512) -> float:
        """Windows do not overlap, and each one's first token is not scored."""
        return float(
            np.exp(np.concatenate([loss for _, loss in self._score(tokens, window)]).mean())
        )

    def compare(
        self, baseline: LanguageModel, tokens: Sequence[int], window: int = 512
    ) -> Comparison:
        """Scores the tokens with both models, as `perplexity` does."""
        is_alike = self.plan.results == baseline.plan.results
        columns = []
        for (own, own_losses), (other, other_losses) in zip(
            self._score(tokens, window), baseline._score(tokens, window), strict=True
        ):
            columns.append([own_losses, other_losses])
            if is_alike:
                columns[-1].append((np.exp(other) * (other - own)).sum(1, dtype=np.float64))
                columns[-1].append(own.argmax(1) == other.argmax(1))
        loss, baseline_loss, *others = np.hstack(columns).mean(1).tolist()
        kl, agreement = others or (None, None)
        return Comparison(math.exp(loss), math.exp(baseline_loss), kl, agreement)
