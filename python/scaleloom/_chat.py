"""A conversation that keeps its KV cache between turns."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from scaleloom._core import Error
from scaleloom._model import LanguageModel
from scaleloom._sampling import Sampler, StopFilter


class Conversation:
    """Each turn runs only the tokens that differ from those of the turns before.

    `messages` may be edited between turns.
    """

    def __init__(
        self, model: LanguageModel, system: str | None = None, *, parse_special: bool = False
    ) -> None:
        if not model.text.chat_template:
            raise Error("the model has no chat template; pass --tokenizer for one that has")
        self.messages = [] if system is None else [{"role": "system", "content": system}]
        # How many tokens of the latest turn's prompt were already in the cache.
        self.reused = 0
        self._model, self._parse_special = model, parse_special
        self._session, self._tokens = model.session.spawn(), list[int]()

    def _keep_prefix(self, tokens: list[int]) -> None:
        """Rewinds the session to the longest prefix that it shares with `tokens`."""
        # The last token must run again, for its logits.
        shared = os.path.commonprefix([self._tokens[: self._session.position], tokens[:-1]])
        try:
            self._session.rewind(len(shared))
        except Error:  # A recurrent layer or a sliding window cannot go back so far.
            self._session.rewind()
        self._tokens, self.reused = tokens, self._session.position

    def reply(
        self,
        text: str,
        max_tokens: int = 256,
        sampler: Sampler | None = None,
        *,
        stop: str | Collection[str] = (),
    ) -> Iterator[str]:
        """Yields the reply piece by piece. `messages` gains `text`, and the reply so far."""
        model, stops = self._model, StopFilter(stop)
        question, answer = {"role": "user", "content": text}, {"role": "assistant", "content": ""}
        prompt = model.encode_prompt([*self.messages, question], parse_special=self._parse_special)
        model._check_fit(prompt, "the conversation's")
        self._keep_prefix(list(prompt))
        self.messages += [question, answer]
        tokens = model._extend(
            self._session, self._tokens, max_tokens, sampler or Sampler(), model.text.stop_tokens
        )
        for piece in stops.cut(model.text.decode(tokens, prompt)):
            answer["content"] += piece
            yield piece
